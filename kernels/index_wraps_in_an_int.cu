// The buffer has more than 2^31 elements, and the index of the last row does not fit an int.

__global__ void mark_row(char *table, int row, int width)
{
    int first = row * width;
    table[first] = 1;
}

int main()
{
    const int rows = 600000, width = 4096;
    char *table;
    cudaMalloc(&table, size_t(rows) * width); // note: "2^32 elements of 1 byte before a place in"
    mark_row<<<1, 1>>>(table, rows - 1, width); // expect: kernel-fault "wrap in an int"
    cudaDeviceSynchronize();
}
