// Nothing frees what the threads allocate, so at last malloc gives null.

__global__ void take_notes()
{
    auto notes = (volatile int *)malloc(1024);
    notes[0] = 1;
}

int main()
{
    for (int i = 0; i < 100; i++)
        take_notes<<<1, 256>>>(); // expect: kernel-fault "null pointer" "heap of 8 MiB"
    cudaDeviceSynchronize();
}
