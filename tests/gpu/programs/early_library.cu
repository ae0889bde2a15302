// A library that launches from its constructor and its destructor.
// build: -shared -Xcompiler -fPIC

__global__ void early()
{
}

static struct Bracket {
    Bracket()
    {
        early<<<1, 2048>>>(); // the constructor's launch
        cudaGetLastError();
        early<<<1, 1>>>();
    }
    ~Bracket()
    {
        early<<<1, 1>>>();
    }
} bracket;
