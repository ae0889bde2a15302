// A grid must be a whole number of clusters.
// needs: sm_90

__global__ void __cluster_dims__(2, 1, 1) fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<5, 32>>>(cells); // expect: launch-rejected "multiple of cluster.x" "up to 6"
    cudaDeviceSynchronize();
}
