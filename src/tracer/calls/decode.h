/* One small decoder for each form that an API's arguments take. */
#pragma once

#include "tracer/model/call.h"

/* The forms of one call differ in their last members, so a decoder serves all that share its
 * first ones. */
#define PARAMETERS(api) const api##_params *in = call->parameters

decoder decode_launch, decode_cooperative_launch, decode_launch_with_config, decode_graph_launch;
decoder decode_runtime_launch, decode_runtime_cooperative_launch, decode_runtime_launch_with_config;
decoder decode_stored_launch, decode_stored_grid_launch, decode_block_shape, decode_shared_size;
decoder decode_launch_on_devices;
void decode_launch_on_device(const CUDA_LAUNCH_PARAMS *in, struct details *out);

decoder decode_operation, decode_host_function, decode_outside_wait, decode_unknown;

decoder decode_copy, decode_copy_to_device, decode_copy_to_host, decode_copy_on_device,
    decode_shaped_copy;
decoder decode_shaped_copy_on_device, decode_2d_copy, decode_3d_copy, decode_peer_copy;
decoder decode_memset_8, decode_memset_16, decode_memset_32, decode_shaped_memset;

decoder decode_device_allocation, decode_pitched_allocation, decode_pool_allocation;
decoder decode_managed_allocation, decode_pinned_allocation, decode_registration, decode_mapping;
decoder decode_named_pool_allocation, decode_pinned_allocation_with_flags;
decoder decode_second_pointer, decode_third_pointer, decode_texture;
decoder decode_free, decode_async_free, decode_unmapping;

decoder decode_first_handle, decode_second_handle, decode_first_result, decode_device,
    decode_retained_context;
decoder decode_context_and_event, decode_green_and_event, decode_new_green, decode_new_green_stream;
decoder decode_new_stream, decode_limit, decode_function_attribute, decode_kernel_attribute,
    decode_look_up;

decoder decode_instantiation, decode_instantiation_with_flags, decode_instantiation_with_parameters;
decoder decode_first_graph_update, decode_graph_update;
decoder decode_first_kernel_parameters, decode_kernel_parameters, decode_node_parameters;
decoder decode_added_node, decode_child_graph, decode_recorded_event, decode_node_switch;
