#pragma once

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/moves.h"

// Decisions that give a broker a duty or end it, and that unregister brokers. A refusal adds nothing, and
// repeating a decision adds nothing more.
namespace millrace::controller {

// For a broker whose id has just been registered for the first time.
void welcome(Draft& draft, const config::BrokerConfig& config, BrokerId broker);

Result<> begin_balance(Draft& draft);
// Ends the duty of every newcomer too. Moves in progress run on. False if there was none.
bool end_balance(Draft& draft, std::string_view event);

// Errc::not_found for an id that was never registered.
Result<> begin_drain(Draft& draft, BrokerId broker);
// Also lets a broker that was drained register again. False if there was nothing to cancel.
bool cancel_drain(Draft& draft, const config::BrokerConfig& config, BrokerId broker);
// Unregisters a draining broker, if it is empty.
void finish_drain(Draft& draft, BrokerId broker);
size_t replicas_on(const metadata::Image& image, BrokerId broker);

// Kafka's request, for a broker without replicas. One that is fenced is unregistered at once, and may come
// back. One that runs is drained. Errc::not_found if it is not registered.
Result<> unregister_broker(Draft& draft, BrokerId broker);

// Why a process may not register from this folder, if it was drained.
Result<> check_not_retired(const metadata::Image& image, BrokerId broker, const Uuid& data_folder);

}  // namespace millrace::controller
