#include "platform/device.hpp"

#include <algorithm>

#include "support/files.hpp"

namespace kbuild {

const std::vector<DeviceTraits>& all_devices() {
  static const std::vector devices{cuda_traits(), rocm_traits()};
  return devices;
}

const DeviceTraits* device_of(Backend backend) {
  const auto found = std::ranges::find(all_devices(), backend, &DeviceTraits::backend);
  return found == all_devices().end() ? nullptr : &*found;
}

Backend local_backend() {
  const auto found = std::ranges::find_if(
      all_devices(), [](const DeviceTraits& device) { return fs::exists(device.device_file); });
  return found == all_devices().end() ? Backend::cpu : found->backend;
}

}  // namespace kbuild
