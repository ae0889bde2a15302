/* One small decoder for each form that an API's arguments take. */
#pragma once

#include "shim/call.h"

decoder decode_launch, decode_cooperative_launch, decode_launch_with_config, decode_graph_launch;
decoder decode_runtime_launch, decode_runtime_cooperative_launch, decode_runtime_launch_with_config;

decoder decode_copy, decode_copy_to_device, decode_copy_to_host, decode_copy_on_device,
    decode_shaped_copy;
decoder decode_shaped_copy_on_device;
decoder decode_memset_8, decode_memset_16, decode_memset_32, decode_shaped_memset;

decoder decode_device_allocation, decode_pitched_allocation, decode_pool_allocation;
decoder decode_managed_allocation, decode_pinned_allocation, decode_registration, decode_mapping;
decoder decode_free, decode_async_free, decode_unmapping;

decoder decode_first_handle, decode_awaited_event, decode_device, decode_retained_context;
decoder decode_new_stream, decode_limit, decode_function_attribute, decode_kernel_attribute,
    decode_look_up;
decoder decode_instantiation, decode_instantiation_with_flags, decode_instantiation_with_parameters;
decoder decode_graph_update, decode_kernel_node_update, decode_node_update;
