package main

import (
	"context"
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

type saramaClient struct {
	seeds    []string
	producer sarama.SyncProducer
	admin    sarama.ClusterAdmin
}

// Sarama is told which Kafka it talks to. The newest makes it use the newest requests that it knows.
func saramaConfig(clientID string) *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.ClientID = clientID
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Compression = sarama.CompressionZSTD
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Group.Heartbeat.Interval = heartbeat
	config.Consumer.MaxWaitTime = fetchWait
	return config
}

func newSarama(address string) client {
	seeds := []string{address}
	producer := must(sarama.NewSyncProducer(seeds, saramaConfig("producer")))
	return saramaClient{seeds, producer, must(sarama.NewClusterAdmin(seeds, saramaConfig("admin")))}
}

func (s saramaClient) produce(topic string, records []record) {
	var batch []*sarama.ProducerMessage
	for _, each := range records {
		batch = append(batch, &sarama.ProducerMessage{
			Topic: topic, Partition: each.partition,
			Key: sarama.ByteEncoder(each.key), Value: sarama.ByteEncoder(each.value),
			Headers: []sarama.RecordHeader{{Key: []byte(header), Value: each.note}},
		})
	}
	check(s.producer.SendMessages(batch))
}

type saramaMember string

func (saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (member saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for each := range claim.Messages() {
		report(string(member), each.Offset, record{each.Partition, each.Key, each.Value, each.Headers[0].Value})
		session.MarkMessage(each, "")
		session.Commit()
	}
	return nil
}

func (s saramaClient) consume(stop context.Context, member, group, topic string) {
	consumer := must(sarama.NewConsumerGroup(s.seeds, group, saramaConfig(member)))
	for stop.Err() == nil { // Each rebalance ends a call.
		check(consumer.Consume(stop, []string{topic}, saramaMember(member)))
	}
	check(consumer.Close())
}

func (s saramaClient) createTopic(topic string, partitions int32, retentionMs string) {
	settings := map[string]*string{retention: &retentionMs}
	detail := sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: settings}
	check(s.admin.CreateTopic(topic, &detail, false))
}

func (s saramaClient) describeTopic(topic string) (partitions int, retentionMs string) {
	detail := must(s.admin.ListTopics())[topic]
	return int(detail.NumPartitions), *detail.ConfigEntries[retention]
}

func (s saramaClient) addPartitions(topic string, total int32) {
	check(s.admin.CreatePartitions(topic, total, nil, false))
}

func (s saramaClient) setRetention(topic, retentionMs string) {
	check(s.admin.AlterConfig(sarama.TopicResource, topic, map[string]*string{retention: &retentionMs}, false))
}

func (s saramaClient) endOffset(topic string, partition int32) int64 {
	asked := map[string]map[int32]int64{topic: {partition: sarama.OffsetNewest}}
	return must(s.admin.ListOffsets(asked, nil))[topic][partition].Offset
}

func (s saramaClient) deleteTopic(topic string) {
	check(s.admin.DeleteTopic(topic))
}

func (s saramaClient) listGroups() []string {
	return slices.Collect(maps.Keys(must(s.admin.ListConsumerGroups())))
}

func (s saramaClient) describeGroup(group string) (state string, clientIDs []string) {
	described := must(s.admin.DescribeConsumerGroups([]string{group}))[0]
	for _, member := range described.Members {
		clientIDs = append(clientIDs, member.ClientId)
	}
	return described.State, clientIDs
}

func (s saramaClient) committed(group, topic string, partition int32) int64 {
	return must(s.admin.ListConsumerGroupOffsets(group, nil)).GetBlock(topic, partition).Offset
}

func (s saramaClient) deleteGroup(group string) {
	check(s.admin.DeleteConsumerGroup(group))
}
