package atom

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

const ruleEntry = `<?xml version="1.0" encoding="utf-16"?><a:entry xmlns:a="x" xmlns:p9="y"><a:content><RuleDescription>
	<Filter p9:type="q:SqlFilter"><SqlExpression>n &gt; @n AND s = '&lt;&#13;'</SqlExpression><Parameters>
		<KeyValueOfstringanyType><Key>@n</Key><Value p9:type="l28:long"> 5 </Value></KeyValueOfstringanyType></Parameters></Filter>
	<Action p9:nil="true"/></RuleDescription></a:content></a:entry>`

func rereadRule(t *testing.T, rule schema.Rule) schema.Rule {
	t.Helper()
	var d document
	d.entry(heading{}, "RuleDescription", func() { d.describeRule(rule) })
	description, err := readEntry(&d)
	if err == nil {
		rule, err = description.rule(rule.Name)
	}
	if err != nil && !errors.Is(err, fault.TooLarge) {
		t.Fatalf("%+v cannot be read back: %v", rule, err)
	}
	return rule
}

func TestRulesAreReadWhateverTheirPrefixes(t *testing.T) {
	description, err := readEntry(strings.NewReader("\uFEFF" + ruleEntry))
	if err != nil {
		t.Fatal(err)
	}
	rule, err := description.rule("r")
	got, _ := json.Marshal(rereadRule(t, rule))
	if want := `{"name":"r","filter":"n \u003e @n AND s = '\u003c\r'","parameters":{"@n":5}}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(ruleEntry)
	f.Add(`<entry><content><QueueDescription><LockDuration>PT5S</LockDuration><MaxSizeInMegabytes>1</MaxSizeInMegabytes><Status>Active</Status>
		<AuthorizationRules><AuthorizationRule><Rights><AccessRights>Send</AccessRights></Rights></AuthorizationRule></AuthorizationRules></QueueDescription></content></entry>`)
	f.Fuzz(func(t *testing.T, text string) {
		description, err := readEntry(strings.NewReader(text))
		failures := []error{err}
		if err == nil {
			_, definitionErr := description.definition("q")
			_, accessErr := description.accessRules()
			rule, ruleErr := description.rule("r")
			if failures = []error{definitionErr, accessErr, ruleErr}; ruleErr == nil {
				rereadRule(t, rule)
			}
		}
		for _, err := range failures {
			if err != nil && fault.CodeOf(err) == fault.Internal {
				t.Errorf("refused with %v", err)
			}
		}
	})
}
