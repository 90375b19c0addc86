// Command sarama-transactions plays the part that test/transactions describes,
// with github.com/IBM/sarama.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/IBM/sarama"
)

const records = 10

type run struct {
	brokers []string
	name    string
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (r run) read(topic string) (messages []*sarama.ConsumerMessage) {
	config := sarama.NewConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	consumer, err := sarama.NewConsumer(r.brokers, config)
	check(err)
	partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
	check(err)
	for range records {
		messages = append(messages, <-partition.Messages())
	}
	check(errors.Join(partition.Close(), consumer.Close()))
	return messages
}

func (r run) start() sarama.SyncProducer {
	config := sarama.NewConfig()
	config.Producer.Transaction.ID, config.Producer.Idempotent, config.Net.MaxOpenRequests = r.name, true, 1
	config.Producer.RequiredAcks, config.Producer.Return.Successes = sarama.WaitForAll, true
	producer, err := sarama.NewSyncProducer(r.brokers, config)
	check(err)
	return producer
}

func (r run) process(producer sarama.SyncProducer, input []*sarama.ConsumerMessage, prefix string) {
	check(producer.BeginTxn())
	for _, m := range input {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: r.name + "-out", Value: sarama.StringEncoder(prefix + string(m.Value))})
		check(err)
	}
	check(producer.AddMessageToTxn(input[len(input)-1], r.name, nil))
}

func main() {
	r := run{brokers: strings.Split(os.Args[1], ","), name: os.Args[2]}
	input, zombie := r.read(r.name+"-in"), r.start()
	r.process(zombie, input, "aborted ")
	check(zombie.AbortTxn())
	r.process(zombie, input, "fenced ")
	successor := r.start()
	if err := zombie.CommitTxn(); errors.Is(err, sarama.ErrProducerFenced) || errors.Is(err, sarama.ErrInvalidProducerEpoch) {
		fmt.Println("fenced")
	}
	r.process(successor, input, "committed ")
	check(successor.CommitTxn())
	for _, m := range r.read(r.name + "-out") {
		fmt.Println(string(m.Value))
	}
}
