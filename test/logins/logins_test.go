//go:build system

package logins

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"virga/test/internal/rig"
)

func TestLogins(t *testing.T) {
	s := startSite(t)
	t.Run("java", s.java)
	t.Run("confluent-kafka", s.confluent)
	t.Run("kafkajs", s.kafkajs)
	t.Run("kcat", s.kcat)
	t.Run("franz-go", s.franzgo)
	t.Run("kafka-configs", s.kafkaConfigs)
}

func (s *site) javaTLS(addr, protocol string) []string {
	return []string{"bootstrap.servers=" + addr, "security.protocol=" + protocol, "ssl.truststore.type=PEM", "ssl.truststore.location=" + s.authority.CertFile}
}

func (s *site) javaPassword(a attempt) []string {
	module := "scram.ScramLoginModule"
	if a.mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return append(s.javaTLS(s.Addr, "SASL_SSL"), "sasl.mechanism="+a.mechanism,
		fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", module, a.user, a.password))
}

func (s *site) java(t *testing.T) {
	tokenURL := "file:" + s.file(s.issuer.Token("robot"))
	program := slices.Insert(rig.Java(t, rig.Java4, "java/Login.java"), 1, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+tokenURL)
	// Reading a token takes Jackson, which the client leaves to its user.
	program[slices.Index(program, "-cp")+1] += string(filepath.ListSeparator) + filepath.Join(rig.ToolDir(t, "kafka"), "libs", "*")
	certificate := []string{"ssl.keystore.type=PEM", "ssl.keystore.location=" + s.file(s.read(s.client.KeyFile)+s.read(s.client.CertFile))}
	token := []string{
		"sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=" + tokenURL,
		"sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;",
		"sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
	}
	brief := startSite(t, "--session-lifetime", "2s")
	brief.cli("topic", "create", "java")
	s.play(t, program, "java", append(attempts(s.javaPassword),
		accepted("a certificate", s.javaTLS(s.certified, "SSL"), certificate),
		accepted("a token and a certificate", s.javaTLS(s.both, "SASL_SSL"), certificate, token),
		accepted("a second login", brief.javaPassword(attempt{mechanism: "SCRAM-SHA-256", user: "alice", password: password}), []string{"until.second.login="}),
	)...)
}

func (s *site) librdkafkaTLS(addr, protocol string) []string {
	return []string{"bootstrap.servers=" + addr, "security.protocol=" + protocol, "ssl.ca.location=" + s.authority.CertFile, "fetch.wait.max.ms=50"}
}

func (s *site) librdkafkaPassword(a attempt) []string {
	return append(s.librdkafkaTLS(s.Addr, "SASL_SSL"), "sasl.mechanism="+a.mechanism, "sasl.username="+a.user, "sasl.password="+a.password)
}

func (s *site) confluent(t *testing.T) {
	certificate := []string{"ssl.certificate.location=" + s.client.CertFile, "ssl.key.location=" + s.client.KeyFile}
	s.play(t, rig.Python(t, "python/confluent_login.py"), "confluent", append(attempts(s.librdkafkaPassword),
		accepted("a certificate", s.librdkafkaTLS(s.certified, "SSL"), certificate),
		accepted("a token and a certificate", s.librdkafkaTLS(s.both, "SASL_SSL"), certificate, []string{"sasl.mechanism=OAUTHBEARER", "token=" + s.issuer.Token("robot")}),
	)...)
}

func (s *site) kafkajs(t *testing.T) {
	s.play(t, rig.Node(t, "node/login.js"), "kafkajs", attempts(func(a attempt) []string {
		return []string{"brokers=" + s.Addr, "ca=" + s.authority.CertFile, "mechanism=" + a.mechanism, "username=" + a.user, "password=" + a.password}
	})...)
}

// kcat has its distribution's librdkafka, which may be years old.
func (s *site) kcat(t *testing.T) {
	args := []string{"-L"}
	for _, setting := range s.librdkafkaPassword(attempt{mechanism: "SCRAM-SHA-256", user: "alice", password: password}) {
		args = append(args, "-X", setting)
	}
	if out := rig.Run(t, rig.Kcat(t, s.Addr, append(args, "-m", "60")...)); !strings.Contains(out, "1 brokers") {
		t.Errorf("kcat printed:\n%s", out)
	}
}

func (s *site) franzgo(t *testing.T) {
	s.cli("topic", "create", "franz-go")
	try := func(addr string, mechanisms ...sasl.Mechanism) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DialTLSConfig(s.authority.Trust(s.client)), kgo.SASL(mechanisms...), kgo.ConsumeTopics("franz-go"))
		if err != nil {
			return err
		}
		defer client.Close()
		if err := client.Ping(ctx); err != nil {
			return err
		}
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: "franz-go"}).FirstErr(); err != nil {
			return err
		}
		return client.PollFetches(ctx).Err()
	}
	alice := scram.Auth{User: "alice", Pass: password}
	for name, err := range map[string]error{
		"SCRAM-SHA-256":             try(s.Addr, alice.AsSha256Mechanism()),
		"SCRAM-SHA-512":             try(s.Addr, alice.AsSha512Mechanism()),
		"PLAIN":                     try(s.Addr, plain.Auth{User: "alice", Pass: password}.AsMechanism()),
		"a certificate":             try(s.certified),
		"a token and a certificate": try(s.both, oauth.Auth{Token: s.issuer.Token("robot")}.AsMechanism()),
	} {
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := try(s.Addr, scram.Auth{User: "alice", Pass: "wrong"}.AsSha256Mechanism()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("a wrong password: %v", err)
	}
}

func (s *site) kafkaConfigs(t *testing.T) {
	settings := s.file(strings.Join(s.javaPassword(attempt{mechanism: "PLAIN", user: "admin", password: adminPassword}), "\n"))
	configs := func(args ...string) string {
		return rig.Run(t, rig.KafkaTool(t, "kafka-configs", append(args,
			"--bootstrap-server", s.Addr, "--command-config", settings, "--entity-type", "users", "--entity-name", "bob")...))
	}
	logIn := func(mechanism string) error {
		_, err := rig.Try(rig.Command(t, rig.Binary(t), "cluster", "info", "--brokers", s.Addr, "--tls-ca", s.authority.CertFile,
			"--sasl-user", "bob", "--sasl-password", "bob-s3cret", "--sasl-mechanism", mechanism))
		return err
	}
	configs("--alter", "--add-config", "SCRAM-SHA-512=[iterations=8192,password=bob-s3cret]")
	if err := errors.Join(logIn("SCRAM-SHA-512"), logIn("PLAIN")); err != nil {
		t.Error(err)
	}
	if out := s.cli("user", "list"); !regexp.MustCompile(`(?m)^bob +SCRAM-SHA-512$`).MatchString(out) {
		t.Errorf("user list printed:\n%s", out)
	}
	configs("--alter", "--delete-config", "SCRAM-SHA-512")
	if err := logIn("PLAIN"); err == nil || !strings.Contains(err.Error(), "wrong user name or password") {
		t.Errorf("a deleted user: %v", err)
	}
}
