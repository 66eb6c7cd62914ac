// AMD GPUs, through the HIP runtime.

#include "plugin.hpp"

#include <array>
#include <bit>
#include <cstdlib>
#include <string>
#include <vector>

#include <tenon/plugin/export.hpp>

#include "embedded.hpp"
#include "runtime_api.hpp"
#include "stream_driver.hpp"
#include "vendor_library.hpp"

namespace tenon::gpu {
namespace {

/// ROCm's own packages leave their folder out of the loader's path. That path still comes first,
/// so that an application that has loaded a runtime shares it. The unversioned name comes last,
/// since it may be of any release.
std::vector<std::string> runtime_names() {
  std::vector<std::string> folders{""};
  if (const char* root = std::getenv("ROCM_PATH"); root != nullptr && *root != '\0') {
    folders.push_back(std::string(root) + "/lib/");
  }
  folders.emplace_back("/opt/rocm/lib/");
  std::vector<std::string> names;
  for (const std::string& folder : folders) {
    names.insert(names.end(), {folder + "libamdhip64.so.7", folder + "libamdhip64.so.6"});
  }
  for (const std::string& folder : folders) names.push_back(folder + "libamdhip64.so");
  return names;
}

class Hip {
  VendorLibrary library_{runtime_names(), "ROCm 6 or later"};

 public:
  using Result = hipError_t;
  using Context = int;
  using Module = hipModule_t;
  using Function = hipFunction_t;
  using Stream = hipStream_t;
  using Graph = hipGraph_t;
  using Node = hipGraphNode_t;
  using Executable = hipGraphExec_t;
  using DevicePointer = void*;

  static constexpr const char* name = "hip";
  static constexpr bool has_wgmma = false;
  static constexpr Result success = hipSuccess;
  static constexpr Result out_of_memory = hipErrorOutOfMemory;
  static constexpr unsigned non_blocking = hipStreamNonBlocking;
#ifdef TENON_HIP_GENERIC_ARCHITECTURES
  static constexpr std::array bundles{tenon_kernels, tenon_generic_kernels};
  static constexpr const char* architectures =
      TENON_HIP_ARCHITECTURES " and, from ROCm 6.4 on, " TENON_HIP_GENERIC_ARCHITECTURES;
#else
  static constexpr std::array bundles{tenon_kernels};
  static constexpr const char* architectures = TENON_HIP_ARCHITECTURES;
#endif

  static void* buffer_pointer() { return std::bit_cast<void*>(uintptr_t{1}); }
  static void* buffer_size() { return std::bit_cast<void*>(uintptr_t{2}); }
  static void* end_of_extra() { return std::bit_cast<void*>(uintptr_t{3}); }

  /// `func` is declared for a kernel's host stub, but the runtime also takes a module's function.
  static hipKernelNodeParams node_parameters(Function function, const Launch& launch,
                                             void** arguments) {
    return {.blockDim = {kernels[launch.kernel].threads, 1, 1},
            .extra = nullptr,
            .func = function,
            .gridDim = {launch.grid.x, launch.grid.y, launch.grid.z},
            .kernelParams = arguments,
            .sharedMemBytes = 0};
  }

  /// The runtime returns hipErrorInvalidDevice if the kernel driver is absent.
  static bool means_no_device(Result result) {
    return result == hipErrorNoDevice || result == hipErrorInvalidDevice;
  }

  /// Releases of the runtime differ in which of these a bundle without the GPU's target gives.
  static bool means_no_code(Result result) {
    return result == hipErrorNoBinaryForGpu || result == hipErrorInvalidImage ||
           result == hipErrorInvalidKernelFile;
  }

  TENON_CALL(initialize, hipInit);
  TENON_CALL(count_devices, hipGetDeviceCount);
  TENON_CALL(unload_module, hipModuleUnload);
  TENON_CALL(find_function, hipModuleGetFunction);
  TENON_CALL(memory_info, hipMemGetInfo);
  TENON_CALL(allocate, hipMalloc);
  TENON_CALL(free, hipFree);
  TENON_CALL(allocate_pinned, hipHostMalloc);
  TENON_CALL(free_pinned, hipHostFree);
  TENON_CALL(create_stream, hipStreamCreateWithFlags);
  TENON_CALL(destroy_stream, hipStreamDestroy);
  TENON_CALL(synchronize, hipStreamSynchronize);
  TENON_CALL(copy_to_device, hipMemcpyHtoDAsync);
  TENON_CALL(copy_to_host, hipMemcpyDtoHAsync);
  TENON_CALL(launch, hipModuleLaunchKernel);
  TENON_CALL(create_graph, hipGraphCreate);
  TENON_CALL(instantiate, hipGraphInstantiateWithFlags);
  TENON_CALL(launch_graph, hipGraphLaunch);
  TENON_CALL(destroy_graph, hipGraphDestroy);
  TENON_CALL(destroy_executable, hipGraphExecDestroy);

  std::string explain(Result result) const {
    const char* text = error_text_(result);
    return std::string(text != nullptr ? text : "unknown error") + " (HIP error " +
           std::to_string(result) + ")";
  }

  std::string description(int index) const {
    std::array<char, 256> model{};
    check(*this, device_name_(model.data(), model.size() - 1, index), "name the GPU");
    return model.data();
  }

  std::string driver() const { return "HIP " + std::to_string(runtime_version()); }

  std::string refusal() const {
    const int major = runtime_version() / 10'000'000;
    if (major >= 6) return "";
    return "the HIP runtime is of ROCm " + std::to_string(major) +
           ", but the plugin needs ROCm 6 or later";
  }
  static std::string refusal_for(uint32_t /*index*/) { return ""; }
  static std::string warning_for(uint32_t /*index*/) { return ""; }

  /// Even an APU is held to the share of memory that its driver reports.
  static bool uses_system_memory(uint32_t /*index*/) { return false; }

  /// Takes the first bundle that has code for the current GPU.
  Result load_kernels(Module* module) const {
    Result result = hipErrorNoBinaryForGpu;
    for (const char* bundle : bundles) {
      result = load_module_(module, bundle);
      if (!means_no_code(result)) break;
      take_last_error_();  // The application would take it for a failure of its own.
    }
    return result;
  }

  Traits traits(uint32_t index, Module /*module*/) const {
    int processors = 0;
    check(*this,
          attribute_(&processors, hipDeviceAttributeMultiprocessorCount, static_cast<int>(index)),
          "count the GPU's multiprocessors");
    return {.processors = static_cast<uint32_t>(processors)};
  }
  static Result configure(Function /*function*/, const Traits& /*traits*/, bool /*uses_mma*/) {
    return success;
  }

  Result append_node(Node* node, Graph graph, Node previous, const hipKernelNodeParams& parameters,
                     const Traits& /*traits*/) const {
    return add_kernel_node_(node, graph, previous ? &previous : nullptr, previous ? 1 : 0,
                            &parameters);
  }

  /// The runtime keeps each GPU's context itself.
  static Result retain(uint32_t index, Context* context) {
    *context = static_cast<int>(index);
    return success;
  }
  static Result let_go(uint32_t /*index*/) { return success; }

  Result enter(Context device, Context* previous) const {
    const Result asked = get_device_(previous);
    return asked == success ? set_device_(device) : asked;
  }
  Result leave(Context previous) const { return set_device_(previous); }

 private:
  int runtime_version() const {
    int version = 0;
    check(*this, runtime_version_(&version), "ask for the runtime's version");
    return version;
  }

  TENON_CALL(add_kernel_node_, hipGraphAddKernelNode);
  TENON_CALL(load_module_, hipModuleLoadData);
  TENON_CALL(take_last_error_, hipGetLastError);
  TENON_CALL(error_text_, hipGetErrorString);
  TENON_CALL(runtime_version_, hipRuntimeGetVersion);
  TENON_CALL(device_name_, hipDeviceGetName);
  TENON_CALL(attribute_, hipDeviceGetAttribute);
  TENON_CALL(get_device_, hipGetDevice);
  TENON_CALL(set_device_, hipSetDevice);
};

}  // namespace
}  // namespace tenon::gpu

TENON_EXPORT_PLUGIN(tenon::gpu::PluginFor<tenon::gpu::StreamPlatform<tenon::gpu::Hip>>)
