/* What the programs that run on both the simulated GPU and a real one share. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdio.h>

/* Prints any error but a fault's, which `faulted` remembers. */
#define TRY(call) try_at(call, #call)
CUresult try_at(CUresult result, const char *call);
extern _Atomic bool faulted;

enum {
    MS = 1000,
    MAPPING_SIZE = 2 << 20
};

/* Each kernel runs for the given microseconds, and then adds 1 to a cell. A guilty one is given no
 * cell, and faults. The stored ones are for cuLaunchGrid. */
struct place {
    CUcontext context;
    CUmodule module;
    CUfunction innocent, guilty, innocent_stored, guilty_stored;
    CUdeviceptr memory;
};

/* Each leaves its context current. */
struct place primary_place(CUdevice device);
struct place new_place(void);

/* The one whose kernels this thread launches. */
extern _Thread_local const struct place *here;
void go_to(const struct place *place);

CUgreenCtx new_green(void);
CUstream new_stream(unsigned flags);
CUevent new_event(void);
CUdeviceptr new_mapping(void);

/* A word of pinned memory that holds 0. */
unsigned *new_cell(void);
unsigned sum_of_cells(void);

/* `grid` is a launch's serial number, so that a test can tell launches apart. */
struct launch {
    CUDA_KERNEL_NODE_PARAMS node;
    unsigned *cell;
    int microseconds;
    void *parameters[2];
};
CUDA_KERNEL_NODE_PARAMS *describe_launch(struct launch *launch, bool is_guilty, int microseconds);
extern _Atomic unsigned launches_described;

void launch(CUstream stream, bool is_guilty, int microseconds);
void launch_with_attribute(CUstream stream, bool is_guilty, int microseconds,
                           CUlaunchAttribute attribute);
void launch_stored(CUstream stream, bool is_guilty, int microseconds);
void sleep_on(CUstream stream, int microseconds);

CUgraph new_graph(void);
CUgraphNode add_kernel(CUgraph graph, CUgraphNode after, bool is_guilty, int microseconds);
CUgraphNode add_child(CUgraph graph, CUgraphNode after, CUgraph child);
CUgraph graph_of_one(bool is_guilty);
CUgraphExec instantiate(CUgraph graph);
size_t count_nodes(CUgraph graph);

#define INNOCENT(stream, microseconds) launch(stream, false, microseconds)
#define GUILTY(stream, microseconds) launch(stream, true, microseconds)
