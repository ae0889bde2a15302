// Eight blocks a cluster work on every GPU that has clusters.
// healthy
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
    cluster.val.clusterDim = {8, 1, 1};
    cudaLaunchConfig_t config = {32, 64, 0, 0, &cluster, 1};
    cudaLaunchKernelEx(&config, fill, cells);
    cudaDeviceSynchronize();
}
