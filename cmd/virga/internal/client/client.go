// Package client is how the commands talk to a cluster, Virga's or any other
// that speaks Kafka's protocol. Its errors say what went wrong and what to do.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	clientID = "virga-cli"
	// retryTimeout outlasts an election, yet does not leave a person waiting.
	retryTimeout = 10 * time.Second
	// metadataMinAge is how soon a topic that has just been made is noticed.
	metadataMinAge = 100 * time.Millisecond
)

// Client is a connection to a cluster.
type Client struct {
	Admin *kadm.Client
	// Cluster is the cluster's id and brokers, as they were on connecting.
	Cluster kadm.Metadata

	kafka    *kgo.Client
	seeds    []string
	security security
	// answered is the seed that answered first.
	answered string
}

// Connect fails within seconds unless a seed answers, and also a broker at the
// address that it advertises. franz-go by itself would retry either in silence.
func (o *Options) Connect(ctx context.Context) (*Client, error) {
	c, err := o.reach(ctx)
	if err != nil {
		return nil, err
	}
	if c.kafka, err = c.Open(); err != nil {
		return nil, err
	}
	c.Admin = kadm.NewClient(c.kafka)
	if err := c.checkAdvertised(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) checkAdvertised(ctx context.Context) (err error) {
	c.Cluster, err = c.Admin.BrokerMetadata(ctx)
	if hungUp(err) && c.security.sasl == nil {
		return fmt.Errorf("%s hung up when asked for its brokers; %s", c.answered, needsLogin)
	} else if err != nil {
		return fmt.Errorf("%s does not list its brokers (is the cluster ready?): %w", c.answered, err)
	}
	var advertised []string
	for _, broker := range c.Cluster.Brokers {
		advertised = append(advertised, Address(broker))
	}
	if len(advertised) == 0 {
		return fmt.Errorf("%s knows of no live broker; try again when the cluster is ready", c.answered)
	}
	if slices.Contains(advertised, c.answered) {
		return nil
	}
	if _, err := c.security.firstToAnswer(ctx, advertised); err != nil {
		return fmt.Errorf("%s answers, but the addresses that it advertises do not: %w; "+
			"set the broker's --advertise (in Apache Kafka, advertised.listeners) to one that clients can reach", c.answered, err)
	}
	return nil
}

// Open returns another client of the cluster, to produce or consume with.
func (c *Client) Open(options ...kgo.Opt) (*kgo.Client, error) {
	if c.security.tls != nil {
		options = append(slices.Clip(options), kgo.DialTLSConfig(c.security.tls))
	}
	if c.security.sasl != nil {
		options = append(slices.Clip(options), kgo.SASL(c.security.sasl))
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.seeds...),
		kgo.ClientID(clientID),
		kgo.DialTimeout(probeTimeout),
		kgo.RetryTimeout(retryTimeout),
		kgo.MetadataMinAge(metadataMinAge),
		kgo.DisableClientMetrics(),
	}, options...)...)
}

// Close closes the connections, but not those of clients from [Client.Open].
func (c *Client) Close() { c.kafka.Close() }

// Address returns a broker's host:port.
func Address(broker kadm.BrokerDetail) string {
	return net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
}

// Refusal joins a Kafka error with the message that came with it, which says
// more than the code's stock description. It returns nil for nil.
func Refusal(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok || message == "" {
		return err
	}
	return &refusal{code: code, message: strings.TrimSuffix(message, ".")}
}

type refusal struct {
	code    *kerr.Error
	message string
}

func (r *refusal) Error() string { return r.message + " (" + r.code.Message + ")" }
func (r *refusal) Unwrap() error { return r.code }
