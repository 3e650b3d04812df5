package messaging_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"example.com/halfway/internal/testbed/assert"
)

func TestNoSizeOfPageHidesEntriesFromTheGoAdminClient(t *testing.T) {
	u := start(t)
	const count = 1100
	rules := make([]string, count)
	for i := range rules {
		rules[i] = fmt.Sprintf(`{"name": "r%d"}`, i)
	}
	u.WithInput(`{"entities": [{"kind": "topic", "path": "t"}, {"kind": "subscription", "path": "t/subscriptions/s", "rules": [`+strings.Join(rules, ",")+`]}]}`).Run("apply", "-")
	for size, first := range map[int32]int{0: 100, 1050: 1050, 5000: count} {
		var pages []int
		listed := 0
		for pager := u.adminClient().NewListRulesPager("t", "s", &admin.ListRulesOptions{MaxPageSize: size}); pager.More(); {
			page := len(assert.Must(pager.NextPage(t.Context()))(t).Rules)
			pages, listed = append(pages, page), listed+page
		}
		assert.Same(t, fmt.Sprint("the first page and all, by ", size), []int{pages[0], listed}, []int{first, count})
	}
}

func TestAWideIntegerHasTheTypeThatItsClientReads(t *testing.T) {
	u := start(t)
	u.WithInput(`{"entities": [{"kind": "topic", "path": "t"}, {"kind": "subscription", "path": "t/subscriptions/s",
		"rules": [{"name": "r", "correlation": {"properties": {"narrow": 2147483647, "wide": 2147483648}}}]}]}`).Run("apply", "-")
	for agent, wide := range map[string]string{"azsdk-net-Messaging.ServiceBus/7.20.1": "long", "azsdk-go-azservicebus/v1.11.0": "int"} {
		rule := u.expect(200, "GET", "/t/Subscriptions/s/Rules/r", "", "User-Agent", agent).Body
		const end = `" xmlns:d6p1="http://www.w3.org/2001/XMLSchema">`
		assert.Contains(t, rule, "d6p1:int"+end+"2147483647", "d6p1:"+wide+end+"2147483648")
	}
}

// Azure's .NET client throws at an empty secret, and at no absent one.
func TestASecretThatIsWithheldIsLeftOut(t *testing.T) {
	u := start(t)
	rule := `<AuthorizationRules><AuthorizationRule><Rights><AccessRights>Send</AccessRights></Rights><KeyName>r</KeyName></AuthorizationRule></AuthorizationRules>`
	u.expect(201, "PUT", "/q", entry("QueueDescription", rule))
	shown := u.as(u.Key("brief", "manage", "/", "--expires", "10m")).expect(200, "GET", "/q?api-version=2021-05", "").Body
	if !strings.Contains(shown, "<KeyName>r</KeyName>") || strings.Contains(shown, "aryKey") {
		t.Error(shown)
	}
}
