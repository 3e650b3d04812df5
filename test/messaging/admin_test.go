package messaging_test

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func statusOf[T any](_ T, err error) int {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func (u user) adminClient() *admin.Client {
	u.t.Helper()
	options := &admin.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: u.http}}
	return assert.Must(admin.NewClientFromConnectionString(u.ConnectionString(), options))(u.t)
}

func TestGoAdminClientOnQueues(t *testing.T) {
	u := start(t)
	client, ctx := u.adminClient(), t.Context()
	u.Run("queue", "create", "target")
	want := admin.QueueProperties{
		LockDuration: new("PT45S"), MaxSizeInMegabytes: new(int32(2048)), RequiresDuplicateDetection: new(true), RequiresSession: new(false),
		DefaultMessageTimeToLive: new("P2DT3H"), DeadLetteringOnMessageExpiration: new(true), DuplicateDetectionHistoryTimeWindow: new("PT20S"),
		MaxDeliveryCount: new(int32(3)), EnableBatchedOperations: new(false), Status: new(admin.EntityStatusActive),
		AutoDeleteOnIdle: new("P10675199DT2H48M5.4775807S"), EnablePartitioning: new(false), UserMetadata: new(`<a b="c">&'`),
		ForwardDeadLetteredMessagesTo: new("sb://" + u.node.Host + "/target"), MaxMessageSizeInKilobytes: new(int64(1024)),
	}
	assert.Same(t, "the created queue", assert.Must(client.CreateQueue(ctx, "shop/Orders", &admin.CreateQueueOptions{Properties: &want}))(t).QueueProperties, want)
	assert.Same(t, "a second creation", statusOf(client.CreateQueue(ctx, "shop/orders", nil)), http.StatusConflict)
	assert.Contains(t, u.Run("queue", "show", "shop/orders", "--json"), `"lock":"45s"`, `"ttl":"2d3h"`, `"maxMessageSize":"1MiB"`)

	u.send("shop/orders", "x")
	live := assert.Must(client.GetQueueRuntimeProperties(ctx, "shop/orders", nil))(t)
	assert.Same(t, "the live figures", fmt.Sprint(live.ActiveMessageCount, live.TotalMessageCount, live.SizeInBytes > 0), "1 1 true")

	// What an update leaves out returns to its default.
	want.Status, want.ForwardDeadLetteredMessagesTo, want.UserMetadata, want.LockDuration = new(admin.EntityStatusSendDisabled), nil, nil, nil
	updated := assert.Must(client.UpdateQueue(ctx, "shop/orders", want, nil))(t)
	want.LockDuration = new("PT1M")
	assert.Same(t, "the updated queue", updated.QueueProperties, want)
	u.expect(403, "POST", "/shop/orders/messages", "x")

	var listed []string
	for pager := client.NewListQueuesPager(&admin.ListQueuesOptions{MaxPageSize: 1}); pager.More(); {
		for _, queue := range assert.Must(pager.NextPage(ctx))(t).Queues {
			listed = append(listed, queue.QueueName)
		}
	}
	assert.Same(t, "the queues", listed, []string{"shop/Orders", "target"})
	assert.Same(t, "what a key for /shop lists", len(assert.Must(u.as(u.Key("shop", "manage", "shop")).adminClient().NewListQueuesPager(nil).NextPage(ctx))(t).Queues), 1)
	assert.Same(t, "a branch", assert.Must(client.GetQueue(ctx, "shop", nil))(t), nil)
	assert.Must(client.DeleteQueue(ctx, "shop/orders", nil))(t)
	assert.Same(t, "the deleted queue", assert.Must(client.GetQueue(ctx, "shop/orders", nil))(t), nil)
	assert.Same(t, "the namespace", assert.Must(client.GetNamespaceProperties(ctx, nil))(t).Name, "default")
}

func TestGoAdminClientOnRules(t *testing.T) {
	operator := start(t)
	u := operator.as(operator.Namespace("acme"))
	client, ctx := u.adminClient(), t.Context()
	assert.Must(client.CreateTopic(ctx, "a/t", nil))(t)
	rules := []admin.RuleProperties{
		{Name: "$Default", Filter: &admin.FalseFilter{}},
		{Name: "by label", Filter: &admin.CorrelationFilter{Subject: new("x"), ApplicationProperties: map[string]any{"n": int64(5), "on": true}}},
		{Name: "sql", Filter: &admin.SQLFilter{Expression: "at < @at AND s <> '<&>'", Parameters: map[string]any{"@at": time.Unix(1e9, 0).UTC()}},
			Action: &admin.SQLAction{Expression: "SET f = @f", Parameters: map[string]any{"@f": 1.5}}},
	}
	assert.Must(client.CreateSubscription(ctx, "a/t", "s", &admin.CreateSubscriptionOptions{Properties: &admin.SubscriptionProperties{DefaultRule: &rules[0]}}))(t)
	for _, rule := range rules[1:] {
		assert.Must(client.CreateRule(ctx, "a/t", "s", &admin.CreateRuleOptions{Name: &rule.Name, Filter: rule.Filter, Action: rule.Action}))(t)
	}
	assert.Same(t, "the rules", assert.Must(client.NewListRulesPager("a/t", "s", nil).NextPage(ctx))(t).Rules, rules)
	assert.Same(t, "a bad filter", statusOf(client.CreateRule(ctx, "a/t", "s", &admin.CreateRuleOptions{Name: new("bad"), Filter: &admin.SQLFilter{Expression: "a ="}})), 400)
	assert.Same(t, "a rule of a missing topic", assert.Must(client.GetRule(ctx, "absent", "s", "$Default", nil))(t), nil)

	u.send("a/t", "correlated", "BrokerProperties", `{"Label": "x"}`, "N", "5", "On", "true")
	u.send("a/t", "old", "At", `"Thu, 01 Jan 1970 00:00:00 GMT"`, "S", "x")
	u.send("a/t", "neither")
	assert.Same(t, "the subscription", u.drain("a/t/subscriptions/s"), []string{"correlated", "old"})
	assert.Same(t, "applying the export", u.WithInput(u.Run("export")).Run("apply", "-"), "Made 0 changes.\n")
}

func TestAccessRules(t *testing.T) {
	u := start(t)
	client, ctx := u.adminClient(), t.Context()
	const first, second = "the-first-secret-of-the-rule", "the-second-secret-of-the-rule"
	rule := admin.AuthorizationRule{KeyName: new("sender"), AccessRights: []admin.AccessRight{admin.AccessRightSend}, PrimaryKey: new(first), SecondaryKey: new(second)}
	create := &admin.CreateQueueOptions{Properties: &admin.QueueProperties{AuthorizationRules: []admin.AuthorizationRule{rule}}}
	queue := assert.Must(client.CreateQueue(ctx, "q", create))(t).QueueProperties
	assert.Same(t, "the rules", queue.AuthorizationRules, create.Properties.AuthorizationRules)
	u.Run("queue", "create", "other")
	holder := func(secret string) user {
		h := u
		h.token = sas.Sign(u.node.URL("/"), "sender", secret, time.Now().Add(24*time.Hour))
		return h
	}
	holder(first).send("q", "x")
	holder(second).send("q", "x")
	holder(first).expect(401, "POST", "/other/messages", "x")
	holder(first).expect(401, "DELETE", "/q/messages/head", "")
	if identity := holder(first).expect(200, "GET", "/$api/whoami", "").Body; decode[struct{ Expires time.Time }](t, identity).Expires.Before(time.Now().Add(23 * time.Hour)) {
		t.Errorf("the rule ends with the short token that created it: %s", identity)
	}

	u.Run("queue", "update", "q", "--lock", "9s")
	holder(second).send("q", "x")
	for _, text := range []string{u.Run("export"), u.expect(200, "GET", schema.EntitiesPath+"/q", "").Body, u.node.Log()} {
		assert.Same(t, "a secret shows", strings.Contains(text, first), false)
	}
	queue.AuthorizationRules[0].SecondaryKey = new("a-new-second-secret-for-the-rule")
	assert.Must(client.UpdateQueue(ctx, "q", queue, nil))(t)
	holder(second).expect(401, "POST", "/q/messages", "x")
	u.Run("queue", "delete", "q", "--yes")
	u.Run("queue", "create", "q")
	holder(first).expect(401, "POST", "/q/messages", "x")

	create.Properties.AuthorizationRules[0].KeyName = new("not a name")
	assert.Same(t, "a bad rule", statusOf(client.CreateQueue(ctx, "bad", create)), 400)
	assert.Same(t, "its queue", assert.Must(client.GetQueue(ctx, "bad", nil))(t), nil)
}

func TestJavaScriptAdminClient(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "counted")
	u.send("counted", "x")
	for _, connection := range []string{u.ConnectionString(), u.ConnectionString() + ";UseDevelopmentEmulator=true"} {
		script := exec.Command("node", filepath.Join(testbed.Root(t), "test", "js", "admin.js"))
		script.Env = u.With("NODE_EXTRA_CA_CERTS="+u.node.CAFile, "HALFWAY_CONNECTION_STRING="+connection).Env
		if output, err := script.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "done\n") {
			t.Errorf("%v: %s", err, output)
		}
	}
}
