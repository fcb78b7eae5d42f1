package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Connects as the environment says: CLIENT_TRUSTS and CLIENT_KEY name PEM files, and CLIENT_MECHANISM goes with
// CLIENT_USER and CLIENT_PASSWORD.
func newFranzClient(options ...kgo.Opt) *kgo.Client {
	if trusted := os.Getenv("CLIENT_TRUSTS"); trusted != "" {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(trusted)))
		if key := os.Getenv("CLIENT_KEY"); key != "" {
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(key, key))}
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	user, password := os.Getenv("CLIENT_USER"), os.Getenv("CLIENT_PASSWORD")
	switch os.Getenv("CLIENT_MECHANISM") {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	}
	return must(kgo.NewClient(options...))
}
