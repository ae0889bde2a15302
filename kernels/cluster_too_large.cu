// More than 8 blocks a cluster needs an opt-in.
// needs: sm_90

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {16, 1, 1};
    cudaLaunchConfig_t config = {32, 64, 0, 0, &cluster, 1};
    cudaLaunchKernelEx(&config, fill, cells); // expect: launch-rejected "16 blocks" "limit is 8"
    cudaDeviceSynchronize();
}
