//go:build system

package kafkatools

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"virga/test/internal/rig"
)

func TestACLsAndQuotas(t *testing.T) {
	s := &shell{t: t, addr: rig.StartVirga(t, "--auth", "sasl", "--superuser", "admin:password").Addr}
	connect := func(user string) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.addr), kgo.SASL(plain.Auth{User: user, Pass: "password"}.AsMechanism()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		return client
	}
	s.admin = kadm.NewClient(connect("admin"))
	s.create("shop.orders", 1)
	if _, err := s.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "shop", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "password"}}); err != nil {
		t.Fatal(err)
	}
	asAdmin := " --command-config " + s.file(`security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="password";`)
	produce := func() error {
		record := &kgo.Record{Topic: "shop.orders", Value: []byte("a")}
		return connect("shop").ProduceSync(t.Context(), record).FirstErr()
	}

	const producer = " --allow-principal User:shop --producer --topic shop. --resource-pattern-type prefixed"
	s.run("kafka-acls --add" + producer + asAdmin)
	s.run("kafka-acls --list --topic shop.orders --resource-pattern-type match"+asAdmin,
		`name=shop\., patternType=PREFIXED`, `principal=User:shop, host=\*, operation=WRITE, permissionType=ALLOW`)
	s.run("kafka-configs --alter --user shop --add-config producer_byte_rate=1000,consumer_byte_rate=2000" + asAdmin)
	if err := produce(); err != nil {
		t.Fatalf("with the right: %v", err)
	}
	s.run("kafka-configs --alter --user shop --delete-config consumer_byte_rate" + asAdmin)
	if out := s.run("kafka-configs --describe --entity-type users"+asAdmin, `user-principal 'shop' are producer_byte_rate=1000`); strings.Contains(out, "consumer_byte_rate") {
		t.Errorf("a deleted quota is still listed:\n%s", out)
	}
	s.run("kafka-acls --remove --force" + producer + asAdmin)
	if err := produce(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("without the right: %v", err)
	}
}
