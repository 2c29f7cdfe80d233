package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct {
	seed     kgo.Opt
	producer *kgo.Client
	admin    *kadm.Client
}

func newFranz(address string) client {
	seed := kgo.SeedBrokers(address)
	producer := must(kgo.NewClient(seed, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(fetchWait)))
	return franz{seed, producer, kadm.NewClient(producer)}
}

func (f franz) produce(topic string, records []record) {
	var batch []*kgo.Record
	for _, each := range records {
		headers := []kgo.RecordHeader{{Key: header, Value: each.note}}
		batch = append(batch, &kgo.Record{
			Topic: topic, Partition: each.partition, Key: each.key, Value: each.value, Headers: headers,
		})
	}
	check(f.producer.ProduceSync(background, batch...).FirstErr())
}

func (f franz) consume(stop context.Context, member, group, topic string) {
	consumer := must(kgo.NewClient(
		f.seed, kgo.ClientID(member), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(heartbeat), kgo.FetchMaxWait(fetchWait),
	))
	defer consumer.Close()
	for fetches := consumer.PollFetches(stop); stop.Err() == nil; fetches = consumer.PollFetches(stop) {
		check(fetches.Err())
		for _, each := range fetches.Records() {
			report(member, each.Offset, record{each.Partition, each.Key, each.Value, each.Headers[0].Value})
		}
		check(consumer.CommitUncommittedOffsets(background))
	}
}

func (f franz) createTopic(topic string, partitions int32, retentionMs string) {
	must(f.admin.CreateTopic(background, partitions, 1, map[string]*string{retention: &retentionMs}, topic))
}

func (f franz) describeTopic(topic string) (partitions int, retentionMs string) {
	for _, setting := range must(f.admin.DescribeTopicConfigs(background, topic))[0].Configs {
		if setting.Key == retention {
			retentionMs = setting.MaybeValue()
		}
	}
	return len(must(f.admin.ListTopics(background, topic))[topic].Partitions), retentionMs
}

func (f franz) addPartitions(topic string, total int32) {
	check(must(f.admin.UpdatePartitions(background, int(total), topic)).Error())
}

func (f franz) setRetention(topic, retentionMs string) {
	change := []kadm.AlterConfig{{Op: kadm.SetConfig, Name: retention, Value: &retentionMs}}
	check(must(f.admin.AlterTopicConfigs(background, change, topic))[0].Err)
}

func (f franz) endOffset(topic string, partition int32) int64 {
	return must(f.admin.ListEndOffsets(background, topic))[topic][partition].Offset
}

func (f franz) deleteTopic(topic string) {
	must(f.admin.DeleteTopic(background, topic))
}

func (f franz) listGroups() []string {
	return must(f.admin.ListGroups(background)).Groups()
}

func (f franz) describeGroup(group string) (state string, clientIDs []string) {
	described := must(f.admin.DescribeGroups(background, group))[group]
	for _, member := range described.Members {
		clientIDs = append(clientIDs, member.ClientID)
	}
	return described.State, clientIDs
}

func (f franz) committed(group, topic string, partition int32) int64 {
	return must(f.admin.FetchOffsets(background, group))[topic][partition].At
}

func (f franz) deleteGroup(group string) {
	must(f.admin.DeleteGroup(background, group))
}
