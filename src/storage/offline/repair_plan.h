#pragma once

#include "storage/offline/inspection.h"

namespace millrace::storage::offline {

// Whether any other replica may have what this one has lost.
enum class Replicas { only_this, several };

// What repair() is to do to one folder. Does no I/O.
class RepairPlan {
 public:
  RepairPlan(Inspection found, Replicas replicas);

  // What lies past a cut is given as stray bytes and surplus files.
  const Inspection& found() const { return found_; }
  Replicas replicas() const { return replicas_; }
  // Where good batches are cut off with the damage before them, if anywhere.
  Offset cut_at() const { return cut_at_; }

  // False if all that is wrong has to wait for another replica.
  bool changes_anything() const;
  // Whether the log may end up shorter than it once was, with nothing in it to say so.
  bool may_shorten() const;
  bool needs_new_file(const SegmentFindings& segment) const;

 private:
  bool must_cut_at(const Flaw& flaw) const;
  void cut(size_t segment, size_t flaw);

  Inspection found_;
  Replicas replicas_;
  Offset cut_at_;
};

}  // namespace millrace::storage::offline
