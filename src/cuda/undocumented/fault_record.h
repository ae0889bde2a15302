/* The record of a fault that the driver fetches from its kernel module, and where a kernel's code
 * lies. The layouts are those in NVIDIA's open kernel modules. Nothing here can fault, or changes
 * the GPU's state. */
#pragma once

#include "trace/events.h"

/* Zeroed where the GPU did not say. */
struct fault_record {
    int error; /* that goes with it; 0 for no record */
    enum access_kind kind;
    enum memory_space space;
    uint32_t granularity;
    uint64_t address, instruction;
};

/* Different threads can fail in both ways at once. */
struct fault_records {
    struct fault_record of_warp, of_page;
};

/* Takes an ioctl of the driver's that has just succeeded. Returns true if it fetched a record that
 * makes sense. It may ask the module one more question, about the same object. */
bool fault_records_read(int file, unsigned long request, const void *argument,
                        struct fault_records *records);

/* Takes a CUfunction. 0 if the word there cannot be the address of its code. */
uint64_t function_entry(const void *function);
