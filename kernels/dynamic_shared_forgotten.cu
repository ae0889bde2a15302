// An extern __shared__ array has the size that the launch gives it, which here is none.

__global__ void stage(int cell)
{
    extern __shared__ volatile int tile[];
    tile[cell + threadIdx.x] = 1; // inside
}

int main()
{
    stage<<<1, 512>>>(0); // expect: kernel-fault "the launch gave it none"
    cudaDeviceSynchronize();
}
