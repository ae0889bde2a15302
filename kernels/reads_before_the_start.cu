// The first cell has no left neighbour.

__global__ void slope(const float *heights, float *slopes)
{
    int i = threadIdx.x;
    slopes[i] = heights[i] - heights[i - 1];
}

int main()
{
    float *heights, *slopes;
    cudaMalloc(&slopes, 1 << 10);
    cudaMalloc(&heights, 64 << 20); // note: "before the start of the buffer of the 1st argument"
    slope<<<1, 256>>>(heights, slopes); // expect: kernel-fault "a read" "bounds check"
    cudaDeviceSynchronize();
}
