package sas

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"

	"example.com/halfway/internal/fault"
)

// An invite is the prefix and then, in URL-safe base64:
//
//	CRC-32 of the rest (4) | CA fingerprint (32) | connection string
//
// The checksum tells a truncated paste from a wrong key.
const (
	invitePrefix    = "hw1_"
	maxInviteLength = 4 << 10
)

// Fingerprint is the SHA-256 of a public key in PKIX form.
type Fingerprint [sha256.Size]byte

// FingerprintOf returns the fingerprint of a certificate's key.
func FingerprintOf(cert *x509.Certificate) Fingerprint {
	return sha256.Sum256(cert.RawSubjectPublicKeyInfo)
}

// ParseFingerprint reads what String writes. Case and colons do not matter.
func ParseFingerprint(text string) (Fingerprint, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	sum, err := hex.DecodeString(strings.ReplaceAll(digits, ":", ""))
	if err != nil || len(sum) != sha256.Size {
		return Fingerprint{}, fault.New(fault.Invalid,
			"%.80q is not a fingerprint; copy the 64 hexadecimal digits that the listener printed", text)
	}
	return Fingerprint(sum), nil
}

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// MarshalText implements encoding.TextMarshaler.
func (f Fingerprint) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Fingerprint) UnmarshalText(text []byte) (err error) {
	*f, err = ParseFingerprint(string(text))
	return err
}

// Invite is all that a new machine needs to reach a node and trust it.
type Invite struct {
	Connection Connection
	CA         Fingerprint
}

// Encode returns the invite as one shell-safe word, secret included.
func (i Invite) Encode() string {
	body := append(i.CA[:], i.Connection.Encode()...)
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
	return invitePrefix + base64.RawURLEncoding.EncodeToString(append(sum, body...))
}

// IsInvite reports whether text is meant as an invite.
func IsInvite(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), invitePrefix) }

// ParseInvite reads an invite, even one that a mail program has wrapped.
func ParseInvite(text string) (Invite, error) {
	if !IsInvite(text) || len(text) > maxInviteLength {
		return Invite{}, fault.New(fault.Invalid,
			"that is not an invite, which starts with %s; get one from: halfway key create", invitePrefix)
	}
	raw, err := base64.RawURLEncoding.DecodeString(strings.Join(strings.Fields(text), "")[len(invitePrefix):])
	if err != nil || len(raw) < crc32.Size+sha256.Size || binary.BigEndian.Uint32(raw) != crc32.ChecksumIEEE(raw[crc32.Size:]) {
		return Invite{}, fault.New(fault.Invalid, "the invite is cut short or damaged; copy all of it again")
	}
	body := raw[crc32.Size:]
	connection, err := ParseConnection(string(body[sha256.Size:]))
	return Invite{connection, Fingerprint(body)}, err
}
