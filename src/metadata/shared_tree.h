#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace millrace::metadata {

// An ordered set of values, keyed by `KeyOf`. It is an AVL tree whose nodes never change, so a copy costs
// nothing, an edit makes O(log n) new nodes, and copies may be read and edited on different threads.
template <typename Value, typename KeyOf>
class SharedTree {
  struct Node;
  using Link = std::shared_ptr<const Node>;

  struct Node {
    Value value;
    Link left;
    Link right;
    int height;
  };

 public:
  using Key = std::invoke_result_t<KeyOf, const Value&>;

  class Iterator {
   public:
    const Value& operator*() const { return path_.back()->value; }
    bool operator==(std::default_sentinel_t) const { return path_.empty(); }

    Iterator& operator++() {
      const Node* node = path_.back()->right.get();
      path_.pop_back();
      for (; node != nullptr; node = node->left.get()) path_.push_back(node);
      return *this;
    }

   private:
    friend SharedTree;
    std::vector<const Node*> path_;
  };

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::default_sentinel_t end() const { return {}; }

  Iterator begin() const {
    Iterator first;
    for (const Node* node = root_.get(); node != nullptr; node = node->left.get())
      first.path_.push_back(node);
    return first;
  }

  Iterator lower_bound(Key key) const {
    Iterator first;
    for (const Node* node = root_.get(); node != nullptr;) {
      const bool before = KeyOf{}(node->value) < key;
      if (!before) first.path_.push_back(node);
      node = before ? node->right.get() : node->left.get();
    }
    return first;
  }

  const Value* find(Key key) const {
    for (const Node* node = root_.get(); node != nullptr;) {
      const auto order = key <=> KeyOf{}(node->value);
      if (order == 0) return &node->value;
      node = order < 0 ? node->left.get() : node->right.get();
    }
    return nullptr;
  }

  // Replaces the value with the same key, if there is one.
  void put(const Value& value) {
    if (find(KeyOf{}(value)) == nullptr) ++size_;
    root_ = with(root_, value);
  }

  void erase(Key key) {
    if (find(key) == nullptr) return;
    root_ = without(root_, key);
    --size_;
  }

  // Calls `visit(old, new)` in key order for each value that differs; one of the two may be null.
  // Subtrees that both share are never entered.
  template <typename Visit>
  static void compare(const SharedTree& before, const SharedTree& after, Visit visit) {
    Frontier old_side(before.root_);
    Frontier new_side(after.root_);
    while (!old_side.empty() || !new_side.empty()) {
      const int old_height = old_side.closed_height();
      const int new_height = new_side.closed_height();
      if (old_height > 0 && new_height > 0 && old_side.next() == new_side.next()) {
        old_side.pop();
        new_side.pop();
      } else if (old_height > 0 || new_height > 0) {
        (old_height > new_height ? old_side : new_side).open();
      } else if (new_side.empty() || (!old_side.empty() && old_side.key() < new_side.key())) {
        visit(&old_side.pop()->value, nullptr);
      } else if (old_side.empty() || new_side.key() < old_side.key()) {
        visit(nullptr, &new_side.pop()->value);
      } else {
        const Value& old_value = old_side.pop()->value;
        const Value& new_value = new_side.pop()->value;
        if (old_value != new_value) visit(&old_value, &new_value);
      }
    }
  }

 private:
  // What is left of a tree, in order: whole subtrees ("closed") and single values.
  class Frontier {
   public:
    explicit Frontier(const Link& root) { push_closed(root); }

    bool empty() const { return items_.empty(); }
    const Node* next() const { return items_.back().node; }
    Key key() const { return KeyOf{}(next()->value); }
    int closed_height() const { return !empty() && items_.back().closed ? next()->height : 0; }

    const Node* pop() {
      const Node* node = next();
      items_.pop_back();
      return node;
    }

    void open() {
      const Node* node = pop();
      push_closed(node->right);
      items_.push_back({node, false});
      push_closed(node->left);
    }

   private:
    struct Item {
      const Node* node;
      bool closed;
    };

    void push_closed(const Link& link) {
      if (link) items_.push_back({link.get(), true});
    }

    std::vector<Item> items_;
  };

  static int height(const Link& link) { return link ? link->height : 0; }

  static Link join(const Link& left, const Value& value, const Link& right) {
    return std::make_shared<const Node>(Node{value, left, right, 1 + std::max(height(left), height(right))});
  }

  // As join(), for sides whose heights differ by up to two.
  static Link balance(const Link& left, const Value& value, const Link& right) {
    if (height(left) > height(right) + 1) {
      const Link& inner = left->right;
      if (height(left->left) >= height(inner))
        return join(left->left, left->value, join(inner, value, right));
      return join(join(left->left, left->value, inner->left), inner->value, join(inner->right, value, right));
    }
    if (height(right) > height(left) + 1) {
      const Link& inner = right->left;
      if (height(right->right) >= height(inner)) {
        return join(join(left, value, inner), right->value, right->right);
      }
      return join(join(left, value, inner->left), inner->value,
                  join(inner->right, right->value, right->right));
    }
    return join(left, value, right);
  }

  static Link with(const Link& node, const Value& value) {
    if (!node) return join(nullptr, value, nullptr);
    const auto order = KeyOf{}(value) <=> KeyOf{}(node->value);
    if (order < 0) return balance(with(node->left, value), node->value, node->right);
    if (order > 0) return balance(node->left, node->value, with(node->right, value));
    return join(node->left, value, node->right);
  }

  static Link without(const Link& node, Key key) {
    const auto order = key <=> KeyOf{}(node->value);
    if (order < 0) return balance(without(node->left, key), node->value, node->right);
    if (order > 0) return balance(node->left, node->value, without(node->right, key));
    if (!node->right) return node->left;
    const Node* successor = node->right.get();
    while (successor->left) successor = successor->left.get();
    return balance(node->left, successor->value, without(node->right, KeyOf{}(successor->value)));
  }

  Link root_;
  size_t size_ = 0;
};

}  // namespace millrace::metadata
