#pragma once

#include <atomic>
#include <memory>

namespace millrace {

// Something that is dear to make, such as a codec's context, and so is kept between uses.
struct Spare {
  virtual ~Spare() = default;
};

// Where one thread keeps a spare. Another may empty it at any time, through release_spares().
class SpareSlot {
 public:
  SpareSlot();
  SpareSlot(const SpareSlot&) = delete;
  SpareSlot& operator=(const SpareSlot&) = delete;
  ~SpareSlot();

  // Null if it holds none.
  std::unique_ptr<Spare> take() { return std::unique_ptr<Spare>(kept_.exchange(nullptr)); }
  void put(std::unique_ptr<Spare> spare) { spare.reset(kept_.exchange(spare.release())); }

 private:
  std::atomic<Spare*> kept_ = nullptr;
};

// Any thread. Frees every spare that is not in use, or each thread would keep for ever all that it once
// needed.
void release_spares();

}  // namespace millrace
