#include "core/text/jinja/sandbox.hpp"

namespace tenon::jinja {

void Object::charge(size_t bytes) {
  if (owner_ == nullptr) return;
  const size_t limit = owner_->limits_.memory_bytes;
  if (bytes > limit - owner_->bytes_) fault("rendering needs more than {} bytes of memory", limit);
  owner_->bytes_ += bytes;
  bytes_ += bytes;
}

Sandbox::~Sandbox() {
  freeing_ = true;
  for (Object* object = live_; object != nullptr; object = object->next_) object->drop_references();
  free_dead();
}

void Sandbox::fail_on_steps() const { fault("rendering takes more than {} steps", limits_.steps); }

void Sandbox::adopt(Object* object) noexcept {
  object->owner_ = this;
  object->next_ = live_;
  if (live_ != nullptr) live_->previous_ = object;
  live_ = object;
}

void Sandbox::release(Object* object) noexcept {
  Sandbox& owner = *object->owner_;
  object->next_dead_ = std::exchange(owner.dead_, object);
  if (!owner.freeing_) owner.free_dead();
}

// Deleting an object releases its children. They join the queue, so the stack stays flat.
void Sandbox::free_dead() noexcept {
  freeing_ = true;
  while (dead_ != nullptr) {
    Object* object = std::exchange(dead_, dead_->next_dead_);
    (object->previous_ != nullptr ? object->previous_->next_ : live_) = object->next_;
    if (object->next_ != nullptr) object->next_->previous_ = object->previous_;
    bytes_ -= object->bytes_;
    delete object;
  }
  freeing_ = false;
}

void DepthGuard::fail_on_depth(int limit, const char* what) {
  fault("{} nested more than {} deep", what, limit);
}

}  // namespace tenon::jinja
