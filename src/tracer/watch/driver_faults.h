/* Watches the driver fetch the GPU's record of a fault. */
#pragma once

#include "cuda/undocumented/fault_record.h"

/* Takes the driver's handle from dlopen. */
void driver_faults_watch(void *library);

/* The first record since the last was forgotten. It is zeroed unless it goes with that error. */
struct fault_record driver_fault(int error);
void driver_fault_forget(void);
