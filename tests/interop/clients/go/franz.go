package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzClient struct{}

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func (franzClient) produce(bootstrap, topic, codec string, records []record) {
	producer := newFranzClient(kgo.SeedBrokers(bootstrap), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(franzCodecs[codec]))
	defer producer.Close()
	var batch []*kgo.Record
	for _, r := range records {
		out := &kgo.Record{Topic: topic, Partition: r.partition, Key: r.key, Value: r.value}
		for _, h := range r.headers {
			out.Headers = append(out.Headers, kgo.RecordHeader{Key: string(h.key), Value: h.value})
		}
		batch = append(batch, out)
	}
	check(producer.ProduceSync(context.Background(), batch...).FirstErr())
}

func (franzClient) consume(bootstrap, topic, group string, count int) {
	consumer := newFranzClient(kgo.SeedBrokers(bootstrap), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))
	defer consumer.Close()
	for count > 0 {
		fetches := consumer.PollFetches(context.Background())
		check(fetches.Err())
		for _, in := range fetches.Records() {
			r := record{partition: in.Partition, key: in.Key, value: in.Value}
			for _, h := range in.Headers {
				r.headers = append(r.headers, header{[]byte(h.Key), h.Value})
			}
			r.print()
			count--
		}
	}
	check(consumer.CommitUncommittedOffsets(context.Background()))
}
