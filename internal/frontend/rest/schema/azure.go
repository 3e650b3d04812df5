package schema

import (
	"strconv"
	"strings"

	"example.com/halfway/internal/fault"
)

// azureUnit is the unit in which Azure counts a Size setting.
func (f Field) azureUnit() Size {
	if strings.HasSuffix(f.Atom, "Kilobytes") {
		return KiB
	}
	return MiB
}

// Azure returns a setting that is set as Azure writes it.
func (f Field) Azure() string {
	switch value := f.pointer.Interface().(type) {
	case *Duration:
		return value.ISO()
	case *Size:
		return strconv.FormatInt(int64((*value+f.azureUnit()-1)/f.azureUnit()), 10)
	case *Status:
		return value.Azure()
	default:
		return f.String()
	}
}

// SettingsFromAzure reads the settings of a kind of entity from their values by
// Azure's names, in any case. It passes over other names.
func SettingsFromAzure(kind Kind, values map[string]string) (s Settings, err error) {
	for _, field := range s.FieldsOf(kind) {
		for name, text := range values {
			if field.Atom == "" || !strings.EqualFold(name, field.Atom) || text == "" {
				continue
			}
			if field.Type() == "size" {
				text += field.azureUnit().String()[1:]
			}
			if err := field.Set(text); err != nil {
				return s, fault.New(fault.Invalid, "%s: %w", field.Atom, err)
			}
		}
	}
	return s, nil
}
