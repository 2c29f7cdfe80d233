// Speaks the protocol of driver.py for a Go client: drivers CLIENT ADDRESS.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	header    = "note"
	retention = "retention.ms"
	heartbeat = 100 * time.Millisecond
	fetchWait = 100 * time.Millisecond
)

var background = context.Background()

type record struct {
	partition        int32
	key, value, note []byte
}

// A client panics with the error of a call that fails.
type client interface {
	produce(topic string, records []record)
	// consume reads and commits as a member of the group, and leaves it when stop is done.
	consume(stop context.Context, member, group, topic string)
	createTopic(topic string, partitions int32, retentionMs string)
	describeTopic(topic string) (partitions int, retentionMs string)
	addPartitions(topic string, total int32)
	setRetention(topic, retentionMs string)
	endOffset(topic string, partition int32) int64
	deleteTopic(topic string)
	listGroups() []string
	describeGroup(group string) (state string, clientIDs []string)
	committed(group, topic string, partition int32) int64
	deleteGroup(group string)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func number(word string) int32 {
	return int32(must(strconv.Atoi(word)))
}

func report(member string, offset int64, read record) {
	fmt.Printf("record %s %d %d %s %s %s\n", member, read.partition, offset, read.key, read.value, read.note)
}

type driver struct {
	client
	leave map[string]func()
}

func (d driver) join(member, group, topic string) {
	stop, cancel := context.WithCancel(background)
	left := make(chan struct{})
	go func() {
		d.consume(stop, member, group, topic)
		close(left)
	}()
	d.leave[member] = func() {
		cancel()
		<-left
	}
}

func (d driver) answer(action string, words []string) (result any) {
	switch action {
	case "produce":
		var records []record
		for _, word := range words[1:] {
			parts := strings.Split(word, ",")
			records = append(records, record{number(parts[0]), []byte(parts[1]), []byte(parts[2]), []byte(parts[3])})
		}
		d.produce(words[0], records)
	case "join":
		d.join(words[0], words[1], words[2])
	case "leave":
		d.leave[words[0]]()
	case "create_topic":
		d.createTopic(words[0], number(words[1]), words[2])
	case "describe_topic":
		partitions, retentionMs := d.describeTopic(words[0])
		return fmt.Sprint(partitions, " ", retentionMs)
	case "add_partitions":
		d.addPartitions(words[0], number(words[1]))
	case "set_retention":
		d.setRetention(words[0], words[1])
	case "end_offset":
		return d.endOffset(words[0], number(words[1]))
	case "delete_topic":
		d.deleteTopic(words[0])
	case "list_groups":
		return strings.Join(d.listGroups(), " ")
	case "describe_group":
		state, clientIDs := d.describeGroup(words[0])
		return state + " " + strings.Join(clientIDs, " ")
	case "committed":
		return d.committed(words[0], words[1], number(words[2]))
	case "delete_group":
		d.deleteGroup(words[0])
	default:
		panic("no such action: " + action)
	}
	return ""
}

func (d driver) reply(words []string) {
	defer func() {
		if failure := recover(); failure != nil {
			fmt.Printf("error %q\n", fmt.Sprint(failure))
		}
	}()
	fmt.Println("ok", d.answer(words[0], words[1:]))
}

func main() {
	clients := map[string]func(address string) client{"franz-go": newFranz, "sarama": newSarama, "kafka-go": newKafkaGo}
	d := driver{clients[os.Args[1]](os.Args[2]), map[string]func(){}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		d.reply(strings.Fields(lines.Text()))
	}
}
