package config

import (
	"slices"
	"strings"
)

// pollyVoices has Amazon Polly's voices for each language that Telnyx lists. A
// language's first voice is its default, and needs no neural engine. The first
// region of a language stands in for those that have no row.
var pollyVoices = []struct{ language, names string }{
	{"arb", "Zeina Hala Zayd"},
	{"cmn-CN", "Zhiyu"},
	{"cy-GB", "Gwyneth"},
	{"da-DK", "Naja Mads Sofie"},
	{"de-DE", "Vicki Marlene Hans Daniel"},
	{"en-US", "Joanna Danielle Gregory Ivy Joey Justin Kendra Kevin Kimberly Matthew Ruth Salli Stephen"},
	{"en-AU", "Nicole Olivia Russell"},
	{"en-GB", "Amy Arthur Brian Emma"},
	{"en-GB-WLS", "Geraint"},
	{"en-IN", "Raveena Aditi Kajal"},
	{"es-ES", "Lucia Conchita Enrique Sergio"},
	{"es-MX", "Mia Andres"},
	{"es-US", "Lupe Miguel Pedro Penelope"},
	{"fr-FR", "Lea Celine Mathieu Remi"},
	{"fr-CA", "Chantal Gabrielle Liam"},
	{"hi-IN", "Aditi Kajal"},
	{"is-IS", "Dora Karl"},
	{"it-IT", "Bianca Adriano Carla Giorgio"},
	{"ja-JP", "Mizuki Kazuha Takumi Tomoko"},
	{"ko-KR", "Seoyeon Jihye"},
	{"nb-NO", "Liv Ida"},
	{"nl-NL", "Lotte Laura Ruben"},
	{"pl-PL", "Ewa Jacek Jan Maja Ola"},
	{"pt-BR", "Camila Ricardo Thiago Vitoria"},
	{"pt-PT", "Ines Cristiano"},
	{"ro-RO", "Carmen"},
	{"ru-RU", "Tatyana Maxim"},
	{"sv-SE", "Astrid Elin"},
	{"tr-TR", "Filiz Burcu"},
}

// chooseSpeaker gives language its effect. Telnyx ignores it with a Polly voice,
// which reads any text as if it were in the voice's own language.
func (v *Voice) chooseSpeaker(r *report) {
	v.Speaker = v.Voice
	_, name, isPolly := strings.Cut(v.Voice, "Polly.")
	if !isPolly || !r.isSet(&v.Language) {
		return
	}
	name, _, _ = strings.Cut(name, "-") // such as Joanna-Neural
	var (
		suited        string
		known, speaks bool
	)
	for _, row := range pollyVoices {
		names, same := strings.Fields(row.names), withoutRegion(row.language) == withoutRegion(v.Language)
		if same && suited == "" || strings.EqualFold(row.language, v.Language) {
			suited = "AWS.Polly." + names[0]
		}
		if slices.Contains(names, name) {
			known, speaks = true, speaks || same
		}
	}
	switch {
	case !r.isSet(&v.Voice) && suited != "":
		v.Speaker = suited
	case known && !speaks && suited != "":
		r.warn(&v.Language, "does nothing with %s, which speaks another language; leave voice out, or set it to %s", v.Voice, suited)
	case known && !speaks:
		r.warn(&v.Language, "does nothing with %s, which speaks another language; set voice to one that speaks this one", v.Voice)
	}
}

func withoutRegion(language string) string {
	language, _, _ = strings.Cut(strings.ToLower(language), "-")
	return language
}
