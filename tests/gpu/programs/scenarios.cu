// scenarios NAME [NUMBER...]: programs that the GPU tests look at in detail.
// build: -lcuda -ldl
// needs: sm_90
#include "scenes/faults.cuh"
#include "scenes/graphs.cuh"
#include "scenes/hosts.cuh"
#include "scenes/launches.cuh"
#include "scenes/overlap.cuh"
#include "scenes/verdicts.cuh"

int main(int count, char **words)
{
    if (count < 2 || !scenarios.count(words[1]))
        return 2;
    for (int i = 2; i < count && i < 4; i++)
        numbers[i - 2] = atol(words[i]);
    CHECK(cudaMalloc(&cells, 1 << 20));
    CHECK(cudaMemset(cells, 0, 1 << 20));
    CHECK(cudaDeviceSynchronize());
    scenarios[words[1]]();
}
