"""Presidio's spans for a JSON list of texts on standard input. Runs in Presidio's own Python."""

import json
import sys

import tldextract
from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
from presidio_analyzer import predefined_recognizers as known
from presidio_analyzer.nlp_engine import NlpEngineProvider

# Presidio has no entity for an address: LOCATION is the nearest.
ENTITIES = ["PHONE_NUMBER", "US_SSN", "EMAIL_ADDRESS", "CREDIT_CARD", "LOCATION"]


def main() -> None:
    language = sys.argv[1]
    # Left alone, the email check would download a list of domains.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    models = [{"lang_code": language, "model_name": f"{language}_core_web_sm"}]
    provider = NlpEngineProvider(nlp_configuration={"nlp_engine_name": "spacy", "models": models})
    regions = (*known.PhoneRecognizer.DEFAULT_SUPPORTED_REGIONS, "CN")
    others = (
        known.UsSsnRecognizer,
        known.EmailRecognizer,
        known.CreditCardRecognizer,
        known.SpacyRecognizer,
    )
    recognizers = [each(supported_language=language) for each in others]
    recognizers += [known.PhoneRecognizer(supported_language=language, supported_regions=regions)]
    engine = AnalyzerEngine(
        registry=RecognizerRegistry(recognizers, supported_languages=[language]),
        nlp_engine=provider.create_engine(),
        supported_languages=[language],
    )
    found = (engine.analyze(text, language, ENTITIES) for text in json.load(sys.stdin))
    json.dump([[(s.entity_type, s.start, s.end) for s in spans] for spans in found], sys.stdout)


if __name__ == "__main__":
    main()
