package main

import (
	"context"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct {
	*kafka.Client
}

func newKafkaGo(address string) client {
	// The transport answers questions about topics from a cache.
	return kafkaGo{&kafka.Client{Addr: kafka.TCP(address), Transport: &kafka.Transport{MetadataTTL: fetchWait}}}
}

func (k kafkaGo) produce(topic string, records []record) {
	writer := kafka.Writer{
		Addr: k.Addr, Topic: topic,
		Transport:    &kafka.Transport{}, // Its own, because a shared one may not have heard of the topic yet.
		RequiredAcks: kafka.RequireAll, Compression: kafka.Lz4, BatchTimeout: fetchWait,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int { return message.Partition }),
	}
	var batch []kafka.Message
	for _, each := range records {
		headers := []kafka.Header{{Key: header, Value: each.note}}
		batch = append(batch, kafka.Message{Partition: int(each.partition), Key: each.key, Value: each.value, Headers: headers})
	}
	check(writer.WriteMessages(background, batch...))
	check(writer.Close())
}

func (k kafkaGo) consume(stop context.Context, member, group, topic string) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{k.Addr.String()}, Dialer: &kafka.Dialer{ClientID: member}, GroupID: group, Topic: topic,
		HeartbeatInterval: heartbeat, JoinGroupBackoff: heartbeat, MaxWait: 5 * fetchWait,
	})
	for each, err := reader.FetchMessage(stop); stop.Err() == nil; each, err = reader.FetchMessage(stop) {
		check(err)
		report(member, each.Offset, record{int32(each.Partition), each.Key, each.Value, each.Headers[0].Value})
		check(reader.CommitMessages(background, each))
	}
	check(reader.Close())
}

func (k kafkaGo) createTopic(topic string, partitions int32, retentionMs string) {
	request := kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: topic, NumPartitions: int(partitions), ReplicationFactor: 1,
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: retention, ConfigValue: retentionMs}},
	}}}
	check(must(k.CreateTopics(background, &request)).Errors[topic])
}

func (k kafkaGo) describeTopic(topic string) (partitions int, retentionMs string) {
	request := kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
		{ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ConfigNames: []string{retention}},
	}}
	settings := must(k.DescribeConfigs(background, &request)).Resources[0].ConfigEntries
	described := must(k.Metadata(background, &kafka.MetadataRequest{Topics: []string{topic}})).Topics[0]
	return len(described.Partitions), settings[0].ConfigValue
}

func (k kafkaGo) addPartitions(topic string, total int32) {
	request := kafka.CreatePartitionsRequest{Topics: []kafka.TopicPartitionsConfig{{Name: topic, Count: total}}}
	check(must(k.CreatePartitions(background, &request)).Errors[topic])
}

func (k kafkaGo) setRetention(topic, retentionMs string) {
	request := kafka.IncrementalAlterConfigsRequest{Resources: []kafka.IncrementalAlterConfigsRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: topic,
		Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: retention, Value: retentionMs}},
	}}}
	check(must(k.IncrementalAlterConfigs(background, &request)).Resources[0].Error)
}

func (k kafkaGo) endOffset(topic string, partition int32) int64 {
	request := kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{topic: {kafka.LastOffsetOf(int(partition))}}}
	return must(k.ListOffsets(background, &request)).Topics[topic][0].LastOffset
}

func (k kafkaGo) deleteTopic(topic string) {
	check(must(k.DeleteTopics(background, &kafka.DeleteTopicsRequest{Topics: []string{topic}})).Errors[topic])
}

func (k kafkaGo) listGroups() (groups []string) {
	for _, group := range must(k.ListGroups(background, &kafka.ListGroupsRequest{})).Groups {
		groups = append(groups, group.GroupID)
	}
	return groups
}

func (k kafkaGo) describeGroup(group string) (state string, clientIDs []string) {
	described := must(k.DescribeGroups(background, &kafka.DescribeGroupsRequest{GroupIDs: []string{group}})).Groups[0]
	for _, member := range described.Members {
		clientIDs = append(clientIDs, member.ClientID)
	}
	return described.GroupState, clientIDs
}

func (k kafkaGo) committed(group, topic string, partition int32) int64 {
	request := kafka.OffsetFetchRequest{GroupID: group, Topics: map[string][]int{topic: {int(partition)}}}
	return must(k.OffsetFetch(background, &request)).Topics[topic][0].CommittedOffset
}

func (k kafkaGo) deleteGroup(group string) {
	check(must(k.DeleteGroups(background, &kafka.DeleteGroupsRequest{GroupIDs: []string{group}})).Errors[group])
}
