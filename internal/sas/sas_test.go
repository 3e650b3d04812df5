package sas

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/fault"
)

func TestSignatureIsAzures(t *testing.T) {
	// What Azure's hyco-ws client signs for these inputs.
	const want = "Fmwws8JbEpak/eqWQI9dTptPJAH+tsmQkno8ZA/hjdA="
	text := Sign("http://relay.example:9443/Team/Echo", "a key", "dGVzdC1rZXk=", time.Unix(2000000000, 0))
	if !strings.Contains(text, "sig="+url.QueryEscape(want)) {
		t.Fatal(text)
	}
	unescaped := "sharedaccesssignature skn=a%20key&se=2000000000&sig=" + want + "&sr=http%3A%2F%2Frelay.example%3A9443%2FTeam%2FEcho"
	for _, text := range []string{text, unescaped} {
		token, err := ParseToken(text)
		if err != nil || token.KeyName != "a key" || token.Audience != "Team/Echo" || !token.SignedWith("dGVzdC1rZXk=") || token.SignedWith("other") {
			t.Errorf("%s: %+v, %v", text, token, err)
		}
	}
}

func TestAudience(t *testing.T) {
	for resource, want := range map[string]string{
		"host:443": "", "sb://host/": "", "amqps://h:1/Q/$management": "Q/$management",
		"https://h/a/b//?api-version=1": "a/b", "sb://h/caf%C3%A9": "café",
	} {
		if token, err := ParseToken(Sign(resource, "k", "s", time.Now())); err != nil || token.Audience != want {
			t.Errorf("%s: %q, %v", resource, token.Audience, err)
		}
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	_, token := ParseToken(Scheme + " sr=a&sig=hunter2!&se=1&skn=k")
	_, long := ParseToken(Scheme + " " + strings.Repeat("hunter2", MaxTokenLength))
	_, connection := ParseConnection("Endpoint=%%;SharedAccessKey=hunter2")
	_, invite := ParseInvite("hunter2")
	for _, err := range []error{token, long, connection, invite} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v", err)
		}
	}
}

func TestConnectionStringAsPeopleTypeIt(t *testing.T) {
	got, err := ParseConnection(" endpoint = sb://h:1 ; SHAREDACCESSKEYNAME=k;SharedAccessKey=s==;EntityPath=q;UseDevelopmentEmulator=True;\r\n")
	if want := (Connection{Host: "h:1", KeyName: "k", Secret: "s==", Plaintext: true}); got != want || err != nil {
		t.Fatalf("%+v, %v", got, err)
	}
}

func TestInvite(t *testing.T) {
	invite := Invite{Connection{Host: "[::1]:7443", KeyName: "k@tenant", Secret: "a+b/c="}, Fingerprint{1, 2, 3}}
	word := invite.Encode()
	if !regexp.MustCompile(`^\w[\w-]+$`).MatchString(word) {
		t.Errorf("%s is not safe in a shell", word)
	}
	if got, err := ParseInvite(" " + word[:70] + "\r\n  " + word[70:] + "\n"); got != invite || err != nil {
		t.Errorf("%+v, %v", got, err)
	}
	for cut := range len(word) {
		if _, err := ParseInvite(word[:cut]); !errors.Is(err, fault.Invalid) {
			t.Fatalf("cut at %d: %v", cut, err)
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(Sign("sb://h/a", "k", "secret", time.Unix(1, 0)))
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil && (token.SignedWith("a secret that no input has") || token.Expires.Year() > 10000) {
			t.Fatalf("%+v", token)
		}
	})
}

func FuzzParseInvite(f *testing.F) {
	connection := Connection{Host: "h:1", KeyName: "k", Secret: "s"}
	f.Add(Invite{Connection: connection}.Encode())
	f.Add(connection.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		invite, err := ParseInvite(text)
		if err != nil {
			invite.Connection, err = ParseConnection(text)
		}
		if c := invite.Connection; err == nil && (c.Host == "" || c.Token == "" && c.Secret == "") {
			t.Fatalf("%+v", c)
		}
	})
}
