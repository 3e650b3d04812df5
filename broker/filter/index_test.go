package filter

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/halfway/broker/message"
)

// checkIndex compares an index of the rules with trying each of them.
func checkIndex(t *testing.T, rules []*Rule, messages ...*message.Message) {
	t.Helper()
	var index Index[int]
	for i, rule := range rules {
		index.Add(rule, i)
	}
	for _, m := range messages {
		visits := map[int]int{}
		index.Candidates(m, func(_ *Rule, i int) { visits[i]++ })
		for i, rule := range rules {
			if matched, err := rule.Match(m); visits[i] > 1 || visits[i] == 0 && (matched || err != nil) {
				t.Fatalf("%+v on %v: %t, %v, but visited %d times", rule.spec.Filter.SQL, m.Properties, matched, err, visits[i])
			}
		}
	}
	for i, rule := range rules {
		index.Remove(rule, i)
	}
	if len(index.entries)+len(index.branches) > 0 {
		t.Errorf("the emptied index holds %+v", index)
	}
}

func TestIndexMissesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	values := []message.Value{
		{}, message.Int(0), message.Int(1), message.Float(1), message.Float(math.Copysign(0, -1)), message.Float(math.NaN()),
		message.Unsigned(message.KindUint8, 1), message.String("x"), message.Symbol("y"), message.Bool(true),
	}
	properties := func() (p message.Properties) {
		for range 1 + random.IntN(3) {
			p.Set(pick("a", "A", "b", "c"), values[random.IntN(len(values))])
		}
		return p
	}
	var rules []*Rule
	var messages []*message.Message
	for range 400 {
		var parts []string
		for range 1 + random.IntN(3) {
			form := pick("%[1]s = %[2]s", "%[1]s = %[2]s", "%[2]s = %[1]s", "%[1]s IN (%[2]s, %[3]s)", "%[1]s > %[2]s", "(%[1]s = %[2]s OR c = %[3]s)")
			constants := []string{"0", "1", "1.0", "'x'", "'y'", "TRUE", "NULL"}
			parts = append(parts, fmt.Sprintf(form, pick("a", "b", "c", "sys.To"), pick(constants...), pick(constants...)))
		}
		rules = append(rules, mustCompile(t, sqlRule(strings.Join(parts, " AND "))),
			mustCompile(t, Spec{Name: "r", Filter: Filter{Correlation: &Correlation{To: pick("", "x"), Properties: properties()}}}))
		messages = append(messages, &message.Message{To: values[7*random.IntN(2)], Properties: properties()})
	}
	checkIndex(t, rules, messages...)
}

func TestIndexSkipsOtherEqualities(t *testing.T) {
	m := sample()
	for _, form := range []string{"n = %d", "colour = 'red' AND n = %d AND price > 1", "n IN (%d, -1)", "(%d = n AND rush = TRUE)"} {
		var index Index[int]
		for i := range 2000 {
			index.Add(mustCompile(t, sqlRule(fmt.Sprintf(form, i))), i)
		}
		var visited []int
		index.Candidates(m, func(_ *Rule, i int) { visited = append(visited, i) })
		if len(visited) != 1 || visited[0] != 7 {
			t.Errorf("%s: visited %d rules, want only the seventh", form, len(visited))
		}
	}
}
