// Growing a vector moves it, and the lambda holds the old address.
// through: Thrust
// build: --extended-lambda
#include <thrust/device_vector.h>
#include <thrust/for_each.h>

int main()
{
    thrust::device_vector<float> mass(1 << 22);
    float *old = mass.data().get();
    mass.resize(1 << 24); // note: "16 MiB of memory that was freed"
    auto grow = [=] __device__(int i) { old[i] += 1; };
    thrust::counting_iterator<int> zero(0);
    try {
        thrust::for_each(zero, zero + 32, grow); // expect: kernel-fault "lambda in main"
    } catch (const thrust::system_error &) {
        _Exit(0);
    }
}
