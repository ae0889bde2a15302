// Awkward use of threads, fork and exit.
#pragma once

#include "common.cuh"

#include <atomic>
#include <dlfcn.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

/* THREADS launch COUNT each, while another thread captures. */
SCENARIO(threads_beside_a_capture)
{
    std::atomic<bool> done{false};
    add<<<1, 1>>>(cells, 0);
    std::thread capturer([&] {
        cudaStream_t stream = new_stream();
        for (; !done; usleep(2000)) {
            cudaGraph_t graph;
            CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
            add<<<1, 1, 0, stream>>>(cells, 1);
            usleep(200);
            CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphDestroy(graph));
        }
    });
    std::vector<std::thread> threads;
    for (int i = 0; i < numbers[0]; i++)
        threads.emplace_back([] {
            cudaStream_t stream = new_stream();
            for (long launch = 0; launch < numbers[1]; launch++)
                add<<<1, 1, 0, stream>>>(cells, 1);
        });
    for (std::thread &thread : threads)
        thread.join();
    done = true;
    capturer.join();
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", cell(0));
}

SCENARIO(short_lives)
{
    for (int i = 0; i < 3000; i++)
        std::thread([] {
            cudaStream_t stream = new_stream();
            cudaEvent_t event;
            add<<<1, 1, 0, stream>>>(cells, 1);
            add<<<1, 1, 0, cudaStreamPerThread>>>(cells, 1);
            CHECK(cudaEventCreate(&event) || cudaEventRecord(event, stream));
            CHECK(cudaEventDestroy(event) || cudaStreamDestroy(stream));
        }).join();
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", cell(0));
}

SCENARIO(running_at_exit)
{
    spin<<<1, 1>>>(3000000000, cells);
}

/* Through the driver, since the runtime itself crashes when it is used during its teardown. */
SCENARIO(exit_while_launching)
{
    static CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)add));
    for (int i = 0; i < 4; i++)
        std::thread([] {
            int one = 1;
            void *in[] = {&cells, &one};
            for (cudaStream_t stream = new_stream();
                 !cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, in, 0);) {
            }
        }).detach();
    usleep(200000);
    puts("leaving");
}

SCENARIO(fork_while_launching)
{
    std::atomic<bool> done{false};
    std::thread launcher([&] {
        while (!done)
            add<<<1, 1>>>(cells, 1);
    });
    int failures = 0;
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(dlopen("libm.so.6", RTLD_NOW) && dlopen("libanl.so.1", RTLD_NOW) ? 0 : 1);
        int status;
        failures += waitpid(child, &status, 0) != child || status != 0 || system("true") != 0;
    }
    done = true;
    launcher.join();
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", failures);
}

SCENARIO(launch_in_exit_handlers)
{
    static struct Late {
        ~Late()
        {
            say<<<1, 1>>>(1);
            cudaDeviceSynchronize();
        }
    } late;
    atexit([] { spin<<<1, 1>>>(100000000, cells); });
    add<<<1, 1>>>(cells, 1);
}
