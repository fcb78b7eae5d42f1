package main

import (
	"context"
	"sync"

	"github.com/IBM/sarama"
)

type saramaClient struct{}

func (saramaClient) produce(bootstrap, topic, codec string, records []record) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer := must(sarama.NewSyncProducer([]string{bootstrap}, config))
	var batch []*sarama.ProducerMessage
	for _, r := range records {
		out := &sarama.ProducerMessage{Topic: topic, Partition: r.partition,
			Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)}
		for _, h := range r.headers {
			out.Headers = append(out.Headers, sarama.RecordHeader{Key: h.key, Value: h.value})
		}
		batch = append(batch, out)
	}
	check(producer.SendMessages(batch))
	check(producer.Close())
}

func (saramaClient) consume(bootstrap, topic, group string, count int) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	consumer := must(sarama.NewConsumerGroup([]string{bootstrap}, group, config))
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	handler := &printer{left: count, finish: finish}
	for ctx.Err() == nil {
		check(consumer.Consume(ctx, []string{topic}, handler))
	}
	check(consumer.Close())
}

// printer prints and marks records, from a goroutine per partition, until none are left.
type printer struct {
	sync.Mutex
	left   int
	finish func()
}

func (*printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p *printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for in := range claim.Messages() {
		r := record{partition: in.Partition, key: in.Key, value: in.Value}
		for _, h := range in.Headers {
			r.headers = append(r.headers, header{h.Key, h.Value})
		}
		p.Lock()
		r.print()
		session.MarkMessage(in, "")
		if p.left--; p.left == 0 {
			p.finish()
		}
		p.Unlock()
	}
	return nil
}
