package broker

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/google/uuid"

	"example.com/halfway/internal/fault"
)

// Token names a lock. The zero Token names none.
type Token [16]byte

// ParseToken reads what Token.String wrote.
func ParseToken(text string) (Token, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return Token{}, fault.New(fault.Invalid, "%.60q is not a lock token; use the one that came with the message or session", text)
	}
	return Token(id), nil
}

// String formats t as a UUID.
func (t Token) String() string { return uuid.UUID(t).String() }

// Sequence returns the number of the message that t locks.
func (t Token) Sequence() int64 { return int64(binary.BigEndian.Uint64(t[8:])) }

func (t Token) secret() uint64 { return binary.BigEndian.Uint64(t[:]) }

func newToken(secret uint64, sequence int64) (t Token) {
	binary.BigEndian.PutUint64(t[:], secret)
	binary.BigEndian.PutUint64(t[8:], uint64(sequence))
	return t
}

// newSecret is never 0. The runtime's generator is ChaCha8, seeded by the system.
func newSecret() uint64 { return rand.Uint64() | 1 }
