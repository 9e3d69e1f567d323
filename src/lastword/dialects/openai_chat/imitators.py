"""The fields with which llama.cpp, vLLM, SGLang and others extend both completion APIs."""

from lastword.dialects.request import fields_named

NATIVE_CAP = ("n_predict",)
"""llama.cpp obeys it before any other cap."""

JSON_FORMATS = fields_named(
    "guided_json json_schema structured_outputs.json structured_outputs.json_object "
    "nvext.guided_json response_format"
)
GRAMMARS = fields_named(
    "grammar regex ebnf guided_grammar guided_regex guided_choice structural_tag "
    "structured_outputs.grammar structured_outputs.regex structured_outputs.choice "
    "structured_outputs.structural_tag nvext.guided_grammar nvext.guided_regex nvext.guided_choice"
)
PER_TOKEN_FIELDS = fields_named(
    "logprobs prompt_logprobs n_probs echo return_token_ids return_tokens return_hidden_states"
)
