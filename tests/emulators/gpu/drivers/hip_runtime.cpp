// A stand-in for libamdhip64.so.7. The code object of the chosen architecture sets the wave size.

#include <bit>
#include <cstdio>
#include <utility>

#include "plugins/hip/runtime_api.hpp"
#include "tests/emulators/gpu/drivers/hip_kernels.hpp"
#include "tests/emulators/gpu/images.hpp"
#include "tests/emulators/gpu/machine.hpp"

using namespace tenon::emulator;

namespace {

thread_local int current = 0;
thread_local hipError_t last_error = hipSuccess;

template <class Body>
hipError_t on_machine(const Body& body) {
  const auto result = call<hipError_t>(body);
  if (result != hipSuccess) last_error = result;
  return result;
}

Stream* of(hipStream_t stream) { return reinterpret_cast<Stream*>(stream); }
uint64_t address_of(void* pointer) { return std::bit_cast<uint64_t>(pointer); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
hipError_t hipInit(unsigned flags) {
  return on_machine([&](Machine& m) {
    require(flags == 0, "the flags must be 0");
    m.event(-1, "start");
  });
}

const char* hipGetErrorString(hipError_t /*error*/) {
  thread_local std::string copy;
  on_machine([&](Machine& m) { copy = m.last_fault; });
  return copy.c_str();
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipRuntimeGetVersion(int* version) {
  return on_machine([&](Machine& m) { *version = m.settings.hip_version; });
}

hipError_t hipGetDeviceCount(int* count) {
  return on_machine([&](Machine& m) {
    *count = m.settings.count;
    require(*count > 0, "there is no GPU", Code::no_device);
  });
}

hipError_t hipDeviceGetName(char* name, int length, int device) {
  return on_machine([&](Machine& m) {
    m.event(device, "name");
    std::snprintf(name, length, "Emulated %s", m.settings.gfx_of(device).c_str());
  });
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return on_machine([&](Machine& m) {
    require(device >= 0 && device < m.settings.count, "there is no such device");
    require(attribute == hipDeviceAttributeMultiprocessorCount, "an unknown attribute");
    *value = m.settings.processors;
  });
}

hipError_t hipGetDevice(int* device) {
  *device = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  return on_machine([&](Machine& m) {
    require(device >= 0 && device < m.settings.count, "there is no such device");
    current = device;
  });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return on_machine([&](Machine& m) {
    const std::string gfx = m.settings.gfx_of(current);
    const CompiledKernels real = read_bundle(image, gfx, m.settings.hip_version >= 60400000);
    *module = reinterpret_cast<hipModule_t>(
        m.load(current, hip_kernels_for(gfx), real.argument_bytes, real.wave_size));
  });
}

hipError_t hipModuleUnload(hipModule_t module) {
  return on_machine([&](Machine& m) { m.unload(reinterpret_cast<Module*>(module)); });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return on_machine([&](Machine& /*m*/) {
    *function = reinterpret_cast<hipFunction_t>(&reinterpret_cast<Module*>(module)->find(name));
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  return on_machine([&](Machine& m) {
    require(shared_bytes == 0 && parameters == nullptr, "that form of launch is not emulated");
    m.launch(current, of(stream), *reinterpret_cast<Function*>(function),
             {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}}, arguments_in(extra, 3));
  });
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  return on_machine([&](Machine& m) {
    m.event(current, "query");
    *free = m.free_bytes(current);
    *total = m.settings.memory_mib << 20;
  });
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  return on_machine(
      [&](Machine& m) { *pointer = std::bit_cast<void*>(m.allocate(current, bytes)); });
}

hipError_t hipFree(void* pointer) {
  return on_machine([&](Machine& m) { m.free(current, address_of(pointer)); });
}

hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return on_machine([&](Machine& m) { *pointer = m.allocate_pinned(current, bytes); });
}

hipError_t hipHostFree(void* pointer) {
  return on_machine([&](Machine& m) { m.free_pinned(pointer); });
}

hipError_t hipMemcpyHtoDAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return on_machine(
      [&](Machine& m) { m.upload(current, of(stream), address_of(to), from, bytes); });
}

hipError_t hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return on_machine(
      [&](Machine& m) { m.download(current, of(stream), to, address_of(from), bytes); });
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  return on_machine(
      [&](Machine& m) { *stream = reinterpret_cast<hipStream_t>(m.create_stream(current)); });
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  return on_machine([&](Machine& m) { m.destroy(of(stream)); });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return on_machine([&](Machine& m) { m.wait(current, of(stream)); });
}

hipError_t hipGraphCreate(hipGraph_t* graph, unsigned flags) {
  return on_machine([&](Machine& m) {
    require(flags == 0, "the flags must be 0");
    *graph = reinterpret_cast<hipGraph_t>(m.create_graph(current));
  });
}

hipError_t hipGraphAddKernelNode(hipGraphNode_t* node, hipGraph_t graph,
                                 const hipGraphNode_t* dependencies, size_t dependency_count,
                                 const hipKernelNodeParams* parameters) {
  return on_machine([&](Machine& m) {
    const auto& [block, extra, function, grid, arguments, shared_bytes] = *parameters;
    require(shared_bytes == 0 && extra == nullptr, "that form of node is not emulated");
    *node = reinterpret_cast<hipGraphNode_t>(
        m.add_node(reinterpret_cast<Graph*>(graph),
                   {reinterpret_cast<GraphNode* const*>(dependencies), dependency_count},
                   *static_cast<Function*>(function),
                   {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}}, arguments));
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long /*flags*/) {
  return on_machine([&](Machine& m) {
    *executable = reinterpret_cast<hipGraphExec_t>(m.instantiate(reinterpret_cast<Graph*>(graph)));
  });
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  return on_machine(
      [&](Machine& m) { m.replay(current, of(stream), reinterpret_cast<Graph*>(executable)); });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return on_machine([&](Machine& m) { m.destroy(reinterpret_cast<Graph*>(graph)); });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  return on_machine([&](Machine& m) { m.destroy(reinterpret_cast<Graph*>(executable)); });
}
// NOLINTEND(readability-identifier-naming)
