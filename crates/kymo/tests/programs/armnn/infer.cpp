// infer STEP...: drives a small network on Arm NN's reference backend. Each step is printed once it is done.
//   load                 make a runtime with its timeline on
//   load-untimed         the same with it off; a command to switch it on is held up until the network is loaded
//   load-deep            as load, with 1000 more layers, whose timeline is far larger than Arm NN's buffers
//   capture=NAME         have kymo capture only that counter, every 10 ms
//   NUMBER               run that many inferences
//   wait=FILE            until the file exists
//   pause, resume        kymo's recording
//   unload, abort
#include <armnn/ArmNN.hpp>
#include <dlfcn.h>
#include <kymo.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

namespace {

constexpr unsigned kValues = 256;
// Arm NN drops its timeline when its sending thread gets no turn.
constexpr useconds_t kRestUs = 8000;
constexpr uint32_t kTimelineOn[] = {0x00060000, 0};

std::atomic<bool> is_loading_untimed;

class Model {
 public:
  Model(bool has_timeline, int extra_layers) : runtime_(armnn::IRuntime::Create(Options(has_timeline))) {
    armnn::INetworkPtr network = armnn::INetwork::Create();
    armnn::ActivationDescriptor rectify, squash;
    rectify.m_Function = armnn::ActivationFunction::ReLu;
    squash.m_Function = armnn::ActivationFunction::Sigmoid;
    std::vector<armnn::IConnectableLayer *> layers = {
        network->AddInputLayer(0, "pixels"), network->AddActivationLayer(rectify, "rectify"),
        network->AddActivationLayer(squash, "squash"), network->AddOutputLayer(0, "scores")};
    for (int left = extra_layers; left > 0; left--) {
      layers.insert(layers.begin() + 1, network->AddActivationLayer(rectify, "extra"));
    }
    for (size_t next = 1; next < layers.size(); next++) {
      layers[next - 1]->GetOutputSlot(0).SetTensorInfo(shape_);
      layers[next - 1]->GetOutputSlot(0).Connect(layers[next]->GetInputSlot(0));
    }
    runtime_->LoadNetwork(id_, armnn::Optimize(*network, {armnn::Compute::CpuRef}, runtime_->GetDeviceSpec()));
  }

  ~Model() { runtime_->UnloadNetwork(id_); }

  bool Infer() {
    std::vector<float> pixels(kValues, -1), scores(kValues);
    runtime_->EnqueueWorkload(id_, {{0, armnn::ConstTensor(shape_, pixels.data())}},
                              {{0, armnn::Tensor(shape_, scores.data())}});
    return scores.back() == 0.5f;
  }

 private:
  static armnn::IRuntime::CreationOptions Options(bool has_timeline) {
    armnn::IRuntime::CreationOptions options;
    options.m_ProfilingOptions.m_EnableProfiling = true;
    options.m_ProfilingOptions.m_TimelineEnabled = has_timeline;
    return options;
  }

  armnn::IRuntimePtr runtime_;
  armnn::TensorInfo shape_{armnn::TensorShape({1, kValues}), armnn::DataType::Float32};
  armnn::NetworkId id_ = 0;
};

}  // namespace

// Arm NN reads each command's header with this.
extern "C" ssize_t read(int descriptor, void *buffer, size_t size) {
  ssize_t length = syscall(SYS_read, descriptor, buffer, size);
  if (length == sizeof kTimelineOn && std::memcmp(buffer, kTimelineOn, sizeof kTimelineOn) == 0) {
    while (is_loading_untimed) usleep(kRestUs);
  }
  return length;
}

int main(int count, char **words) {
  std::unique_ptr<Model> model;
  for (const std::string &step : std::vector<std::string>(words + 1, words + count)) {
    if (step.rfind("load", 0) == 0) {
      is_loading_untimed = step == "load-untimed";
      model = std::make_unique<Model>(!is_loading_untimed, step == "load-deep" ? 1000 : 0);
      is_loading_untimed = false;
    } else if (step.rfind("capture=", 0) == 0) {
      if (kymo_capture_set(10000, step.c_str() + 8, "armnn") != 0) return 1;
    } else if (step == "unload") {
      model.reset();
    } else if (step == "abort") {
      std::abort();
    } else if (step == "pause" || step == "resume") {
      reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, ("collector_" + step).c_str()))();
    } else if (step.rfind("wait=", 0) == 0) {
      while (access(step.c_str() + 5, F_OK) != 0) usleep(kRestUs);
    } else {
      for (int left = std::stoi(step); left > 0; left--) {
        if (!model->Infer()) return 1;
        usleep(kRestUs);
      }
    }
    std::printf("%s\n", step.c_str());
    std::fflush(stdout);
  }
}
