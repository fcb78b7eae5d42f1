// Drives franz-go or sarama for the interop tests. The commands and the line format are in support/drivers.py.
package main

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
)

type header struct{ key, value []byte }

type record struct {
	partition  int32
	key, value []byte
	headers    []header
}

type client interface {
	produce(bootstrap, topic, codec string, records []record)
	consume(bootstrap, topic, group string, count int)
}

func main() {
	driver := map[string]client{"franz-go": franzClient{}, "sarama": saramaClient{}}[os.Args[1]]
	command, bootstrap, topic, rest := os.Args[2], os.Args[3], os.Args[4], os.Args[5:]
	if command == "consume" {
		driver.consume(bootstrap, topic, rest[0], must(strconv.Atoi(rest[1])))
		return
	}
	records := readRecords()
	for _, codec := range rest {
		driver.produce(bootstrap, topic, codec, records)
	}
}

func readRecords() (records []record) {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		words := strings.Fields(lines.Text())
		r := record{partition: int32(must(strconv.Atoi(words[0]))), key: decode(words[1]), value: decode(words[2])}
		for i := 3; i < len(words); i += 2 {
			r.headers = append(r.headers, header{decode(words[i]), decode(words[i+1])})
		}
		records = append(records, r)
	}
	check(lines.Err())
	return records
}

func (r record) print() {
	words := []string{strconv.Itoa(int(r.partition)), encode(r.key), encode(r.value)}
	for _, h := range r.headers {
		words = append(words, encode(h.key), encode(h.value))
	}
	fmt.Println(strings.Join(words, " "))
}

func decode(word string) []byte {
	if word == "-" {
		return nil
	}
	return must(hex.AppendDecode([]byte{}, []byte(word[1:])))
}

func encode(data []byte) string {
	if data == nil {
		return "-"
	}
	return "x" + hex.EncodeToString(data)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
