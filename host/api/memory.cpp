#include "host/api/runtime.hpp"

using namespace tenon;
using namespace tenon::library;

struct tenon_reservation {
  Reservation state;
  OwningProcess process;
};

tenon_error* tenon_runtime_get_memory(const tenon_runtime* runtime, tenon_memory_account* account) {
  return guarded([&] {
    tenon_memory_account& out = blank_struct(account, "account");
    const MemoryAccount& memory = *required(runtime, "runtime").state->memory;
    out.budget_bytes = memory.budget();
    out.model_bytes = memory.used(MemoryUse::models);
    out.spare_cache_bytes = memory.used(MemoryUse::spare_cache);
    out.request_bytes = memory.used(MemoryUse::requests);
    out.model_limit_bytes = memory.model_limit();
    out.request_allowance_bytes = memory.request_allowance();
  });
}

tenon_error* tenon_reservation_create(const tenon_runtime* runtime, uint64_t bytes,
                                      tenon_reservation** reservation) {
  return guarded([&] {
    cleared(reservation, "reservation");
    Reservation state(required(runtime, "runtime").state->memory, MemoryUse::requests);
    state.resize(bytes, "the request");
    *reservation = new tenon_reservation{std::move(state)};
  });
}

tenon_error* tenon_reservation_resize(tenon_reservation* reservation, uint64_t bytes) {
  return guarded([&] { required(reservation, "reservation").state.resize(bytes, "the request"); });
}

void tenon_reservation_release(tenon_reservation* reservation) {
  if (is_usable(reservation)) delete reservation;
}
