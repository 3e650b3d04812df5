package access_test

import (
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func queueWithRules(rules ...[2]string) string {
	var content strings.Builder
	for _, rule := range rules {
		content.WriteString(`<AuthorizationRule><Rights><AccessRights>Send</AccessRights></Rights><KeyName>` + rule[0] +
			`</KeyName><PrimaryKey>` + rule[1] + `</PrimaryKey></AuthorizationRule>`)
	}
	return entry("QueueDescription", "<AuthorizationRules>"+content.String()+"</AuthorizationRules>")
}

func TestNobodyGetsASecretThatOutlastsThem(t *testing.T) {
	w := newWorld(t)
	operator := w.node.Operator
	// Azure's admin clients hold the key, and sign a short token for each request.
	azure := w.holderOf(operator).withToken("q?api-version=2021-05", time.Minute).token()
	fetch := func(token, method, path, body string, header ...string) testbed.Answer {
		return testbed.Fetch(t, w.web, method, w.node.URL(path), body, append(header, "Authorization", token)...)
	}
	expiryOf := func(name, secret string) time.Time {
		user := operator.With("HALFWAY_CONNECTION_STRING=Endpoint=sb://" + w.node.Host + "/;SharedAccessKeyName=" + name + ";SharedAccessKey=" + secret)
		return testbed.JSON[struct{ Expires time.Time }](user, "whoami").Expires
	}
	if made := fetch(azure, "PUT", "/q", queueWithRules([2]string{"lasting", classified})); !strings.Contains(made.Body, classified) {
		t.Fatalf("the key's holder is not shown the rule: %s", made.Body)
	}

	lent := operator.Token("/")
	for who, token := range map[string]string{"a lent token": lent, "a key that expires": w.key("brief", keys.Manage, "/", "--expires", "1h").token()} {
		for _, path := range []string{"/q?api-version=1", "/$Resources/Queues?api-version=1"} {
			if shown := fetch(token, "GET", path, "").Body; strings.Contains(shown, classified) || !strings.Contains(shown, "lasting") {
				t.Errorf("%s reads %s", who, shown)
			}
		}
		// It puts back what it was shown, with a rule of its own.
		own := strings.ReplaceAll(who, " ", "-")
		if put := fetch(token, "PUT", "/q", queueWithRules([2]string{"lasting"}, [2]string{"own", own}), "If-Match", "*"); !strings.Contains(put.Body, own) {
			t.Fatalf("%s: %s", who, put.Body)
		}
		if end := expiryOf("own", own); end.IsZero() || time.Until(end) > time.Hour {
			t.Errorf("%s made a rule that lasts until %s", who, end)
		}
		if end := expiryOf("lasting", classified); !end.IsZero() {
			t.Errorf("%s made another's rule end at %s", who, end)
		}
	}

	// A token that an application signs may be for someone else. So may that of Python's admin client, for all that the node knows.
	handedOn := w.holderOf(operator).withToken("q", time.Minute).token()
	if shown := fetch(handedOn, "GET", "/q?api-version=1", "").Body; strings.Contains(shown, classified) || !strings.Contains(shown, "lasting") {
		t.Errorf("a token of an application reads %s", shown)
	}
	for _, rules := range [][][2]string{{{"lasting"}, {"mine", "my-secret"}}, {{"lasting", "my-secret"}}, {{"mine"}}} {
		assert.Contains(t, fetch(handedOn, "PUT", "/q", queueWithRules(rules...), "If-Match", "*").Body, "--lasting-rules")
	}
	assert.Equal(t, "putting back what it was shown", fetch(handedOn, "PUT", "/q", queueWithRules([2]string{"lasting"}), "If-Match", "*").Status, 200)
	assert.Equal(t, "the end of the rule", expiryOf("lasting", classified), time.Time{})

	operator.Run("key", "update", keys.OperatorKeyName, "--lasting-rules")
	assert.Contains(t, fetch(handedOn, "PUT", "/q", queueWithRules([2]string{"lasting", classified}, [2]string{"mine", "my-secret"}), "If-Match", "*").Body, classified)
	assert.Equal(t, "the end of its rule, once the key allows that", expiryOf("mine", "my-secret"), time.Time{})
	if shown := fetch(lent, "GET", "/q?api-version=1", "").Body; strings.Contains(shown, classified) {
		t.Errorf("a lent token of that key reads %s", shown)
	}

	for _, path := range []string{"/$api/keys/" + keys.OperatorKeyName, "/$api/keys/invite", "/$api/backup"} {
		if code := fetch(lent, "GET", path, "").Header.Get("Halfway-Error"); code != string(fault.Forbidden) {
			t.Errorf("the operator's token got %q from %s", code, path)
		}
	}
	if status := fetch(strings.Replace(lent, "%3Flent", "", 1), "GET", "/q?api-version=1", "").Status; status != 401 {
		t.Errorf("a token without its mark got %d", status)
	}
}
