package schema

import (
	"encoding/json"
	"strings"
	"testing"
)

// Callers wrote their JSON for encoding/json, with all that it forgives.
func FuzzMessagesReadAsInEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`[{"body": "a", "BROKERPROPERTIES": {"label": "l", "Unknown": [1], "TimeToLive": 1.5}}]`,
		`[{"Body": "a", "Body": "b", "BodyBase64": null}, null, {}]`,
		"[{\"Body\": \"\xff \\ud800\"}]",
		`[{"BodyBase64": "AA\nE=", "UserProperties": {"n": 1, "s": {"type": "long", "value": "2"}}}]`,
		`[{"BrokerProperties": {"ScheduledEnqueueTimeUtc": "2030-01-31T08:00:00Z", "Message_Id": "x"}}]`,
		`[{"Body": 1}]`, `[{"Body": "a"}`, `[{"Body": "a"},]`, `[] []`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want []Message
		wantErr := json.Unmarshal([]byte(text), &want)
		got, err := ReadArray[Message](strings.NewReader(text))
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("%v, where encoding/json has %v", err, wantErr)
		}
		if err == nil && marshal(t, got) != marshal(t, want) {
			t.Errorf("read %s, not %s", marshal(t, got), marshal(t, want))
		}
		if _, err := ParseBatch([]byte(strings.TrimPrefix(text, "\uFEFF") + "x")); err == nil {
			t.Error("a batch with text after it was taken")
		}
	})
}

func marshal(t *testing.T, messages []Message) string {
	text, err := json.Marshal(messages)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
