// Deals data into batches: shuffled, augmented and read ahead.
#pragma once

#include <future>

#include "core/digest.h"
#include "dunnock/train.h"

namespace dunnock {

struct Dealing {
  int64_t batch_size;
  bool shuffle = false;
  bool flip = false;
  int64_t crop = 0;
  Digest seed = {};  // With the epoch in it.
};

// The order of so many samples.
std::vector<int64_t> deal(int64_t size, const Dealing& dealing);

// 0 if it is not known.
int64_t count_batches(const Data& data, int64_t batch_size);

// One pass over the data. The batches follow from the arguments alone.
class BatchReader {
 public:
  // It leaves out the first `skipped` batches.
  BatchReader(const Data& data, const Dealing& dealing, int64_t epoch = 0, int64_t skipped = 0);

  // The last batch may be short.
  std::optional<Batch> next();
  // Of a sample of the batch that next() gave.
  std::string place(int64_t sample) const;

 private:
  Batch assemble(int64_t number) const;
  std::string place_of(int64_t index) const;

  const Dataset* samples_;
  Batches::Next stream_;
  Dealing dealing_;
  std::vector<int64_t> order_;
  int64_t done_;
  std::future<Batch> ahead_;  // It ends before the rest does.
};

}  // namespace dunnock
