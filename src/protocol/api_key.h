#pragma once

#include <cstdint>
#include <string_view>

#define MILLRACE_API_KEYS(X)                                                                \
  X(produce, 0, "Produce")                                                                  \
  X(fetch, 1, "Fetch")                                                                      \
  X(list_offsets, 2, "ListOffsets")                                                         \
  X(metadata, 3, "Metadata")                                                                \
  X(leader_and_isr, 4, "LeaderAndIsr")                                                      \
  X(stop_replica, 5, "StopReplica")                                                         \
  X(update_metadata, 6, "UpdateMetadata")                                                   \
  X(controlled_shutdown, 7, "ControlledShutdown")                                           \
  X(offset_commit, 8, "OffsetCommit")                                                       \
  X(offset_fetch, 9, "OffsetFetch")                                                         \
  X(find_coordinator, 10, "FindCoordinator")                                                \
  X(join_group, 11, "JoinGroup")                                                            \
  X(heartbeat, 12, "Heartbeat")                                                             \
  X(leave_group, 13, "LeaveGroup")                                                          \
  X(sync_group, 14, "SyncGroup")                                                            \
  X(describe_groups, 15, "DescribeGroups")                                                  \
  X(list_groups, 16, "ListGroups")                                                          \
  X(sasl_handshake, 17, "SaslHandshake")                                                    \
  X(api_versions, 18, "ApiVersions")                                                        \
  X(create_topics, 19, "CreateTopics")                                                      \
  X(delete_topics, 20, "DeleteTopics")                                                      \
  X(delete_records, 21, "DeleteRecords")                                                    \
  X(init_producer_id, 22, "InitProducerId")                                                 \
  X(offset_for_leader_epoch, 23, "OffsetForLeaderEpoch")                                    \
  X(add_partitions_to_txn, 24, "AddPartitionsToTxn")                                        \
  X(add_offsets_to_txn, 25, "AddOffsetsToTxn")                                              \
  X(end_txn, 26, "EndTxn")                                                                  \
  X(write_txn_markers, 27, "WriteTxnMarkers")                                               \
  X(txn_offset_commit, 28, "TxnOffsetCommit")                                               \
  X(describe_acls, 29, "DescribeAcls")                                                      \
  X(create_acls, 30, "CreateAcls")                                                          \
  X(delete_acls, 31, "DeleteAcls")                                                          \
  X(describe_configs, 32, "DescribeConfigs")                                                \
  X(alter_configs, 33, "AlterConfigs")                                                      \
  X(alter_replica_log_dirs, 34, "AlterReplicaLogDirs")                                      \
  X(describe_log_dirs, 35, "DescribeLogDirs")                                               \
  X(sasl_authenticate, 36, "SaslAuthenticate")                                              \
  X(create_partitions, 37, "CreatePartitions")                                              \
  X(create_delegation_token, 38, "CreateDelegationToken")                                   \
  X(renew_delegation_token, 39, "RenewDelegationToken")                                     \
  X(expire_delegation_token, 40, "ExpireDelegationToken")                                   \
  X(describe_delegation_token, 41, "DescribeDelegationToken")                               \
  X(delete_groups, 42, "DeleteGroups")                                                      \
  X(elect_leaders, 43, "ElectLeaders")                                                      \
  X(incremental_alter_configs, 44, "IncrementalAlterConfigs")                               \
  X(alter_partition_reassignments, 45, "AlterPartitionReassignments")                       \
  X(list_partition_reassignments, 46, "ListPartitionReassignments")                         \
  X(offset_delete, 47, "OffsetDelete")                                                      \
  X(describe_client_quotas, 48, "DescribeClientQuotas")                                     \
  X(alter_client_quotas, 49, "AlterClientQuotas")                                           \
  X(describe_user_scram_credentials, 50, "DescribeUserScramCredentials")                    \
  X(alter_user_scram_credentials, 51, "AlterUserScramCredentials")                          \
  X(vote, 52, "Vote")                                                                       \
  X(begin_quorum_epoch, 53, "BeginQuorumEpoch")                                             \
  X(end_quorum_epoch, 54, "EndQuorumEpoch")                                                 \
  X(describe_quorum, 55, "DescribeQuorum")                                                  \
  X(alter_partition, 56, "AlterPartition")                                                  \
  X(update_features, 57, "UpdateFeatures")                                                  \
  X(envelope, 58, "Envelope")                                                               \
  X(fetch_snapshot, 59, "FetchSnapshot")                                                    \
  X(describe_cluster, 60, "DescribeCluster")                                                \
  X(describe_producers, 61, "DescribeProducers")                                            \
  X(broker_registration, 62, "BrokerRegistration")                                          \
  X(broker_heartbeat, 63, "BrokerHeartbeat")                                                \
  X(unregister_broker, 64, "UnregisterBroker")                                              \
  X(describe_transactions, 65, "DescribeTransactions")                                      \
  X(list_transactions, 66, "ListTransactions")                                              \
  X(allocate_producer_ids, 67, "AllocateProducerIds")                                       \
  X(consumer_group_heartbeat, 68, "ConsumerGroupHeartbeat")                                 \
  X(consumer_group_describe, 69, "ConsumerGroupDescribe")                                   \
  X(controller_registration, 70, "ControllerRegistration")                                  \
  X(get_telemetry_subscriptions, 71, "GetTelemetrySubscriptions")                           \
  X(push_telemetry, 72, "PushTelemetry")                                                    \
  X(assign_replicas_to_dirs, 73, "AssignReplicasToDirs")                                    \
  X(list_config_resources, 74, "ListConfigResources")                                       \
  X(describe_topic_partitions, 75, "DescribeTopicPartitions")                               \
  X(share_group_heartbeat, 76, "ShareGroupHeartbeat")                                       \
  X(share_group_describe, 77, "ShareGroupDescribe")                                         \
  X(share_fetch, 78, "ShareFetch")                                                          \
  X(share_acknowledge, 79, "ShareAcknowledge")                                              \
  X(add_raft_voter, 80, "AddRaftVoter")                                                     \
  X(remove_raft_voter, 81, "RemoveRaftVoter")                                               \
  X(update_raft_voter, 82, "UpdateRaftVoter")                                               \
  X(initialize_share_group_state, 83, "InitializeShareGroupState")                          \
  X(read_share_group_state, 84, "ReadShareGroupState")                                      \
  X(write_share_group_state, 85, "WriteShareGroupState")                                    \
  X(delete_share_group_state, 86, "DeleteShareGroupState")                                  \
  X(read_share_group_state_summary, 87, "ReadShareGroupStateSummary")                       \
  X(streams_group_heartbeat, 88, "StreamsGroupHeartbeat")                                   \
  X(streams_group_describe, 89, "StreamsGroupDescribe")                                     \
  X(describe_share_group_offsets, 90, "DescribeShareGroupOffsets")                          \
  X(alter_share_group_offsets, 91, "AlterShareGroupOffsets")                                \
  X(delete_share_group_offsets, 92, "DeleteShareGroupOffsets")                              \
  X(streams_group_topology_description_update, 93, "StreamsGroupTopologyDescriptionUpdate") \
  X(unregister_controller, 94, "UnregisterController")

// Millrace's own. Its brokers send them to each other, except those from 10200, which are for clients.
#define MILLRACE_PRIVATE_API_KEYS(X)                    \
  X(register_member, 10000, "RegisterMember")           \
  X(member_heartbeat, 10001, "MemberHeartbeat")         \
  X(challenge_controller, 10002, "ChallengeController") \
  X(alter_isr, 10003, "AlterIsr")                       \
  X(reserve_producer_ids, 10004, "ReserveProducerIds")  \
  X(ensure_topics, 10005, "EnsureTopics")               \
  X(log_start, 10100, "LogStart")                       \
  X(copy_batches, 10101, "CopyBatches")                 \
  X(cleaned_offsets, 10102, "CleanedOffsets")           \
  X(measure_lag, 10103, "MeasureLag")                   \
  X(describe_rebalances, 10200, "DescribeRebalances")   \
  X(describe_traffic, 10201, "DescribeTraffic")         \
  X(plan_moves, 10202, "PlanMoves")                     \
  X(import_batches, 10300, "ImportBatches")             \
  X(steer_import, 10301, "SteerImport")                 \
  X(forward_request, 10006, "ForwardRequest")

namespace millrace::protocol {

// Every API that Kafka defines, served here or not. A request may carry a key that is not listed.
enum class ApiKey : int16_t {
#define MILLRACE_ENUMERATOR(name, key, text) name = (key),
  MILLRACE_API_KEYS(MILLRACE_ENUMERATOR) MILLRACE_PRIVATE_API_KEYS(MILLRACE_ENUMERATOR)
#undef MILLRACE_ENUMERATOR
};

// Kafka's spelling, such as "ListOffsets", or "Unknown".
std::string_view name(ApiKey key);

}  // namespace millrace::protocol
