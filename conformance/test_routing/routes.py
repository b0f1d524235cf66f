"""The route tables that several tests share."""

PASSTHROUGH = 'type = "passthrough"\ntarget = "weak"\n'
TIERS = 'type = "llm_classifier"\nclassifier_target = "judge"\nstrong_target = "strong"\nweak_target = "weak"\n'
CAPABILITY = TIERS + "base_threshold = 0.5\n"
ESCALATION = TIERS + 'mode = "escalation"\nescalation = { confirmations = 2 }\n'
CUSTOM = """type = "llm_classifier"
mode = "custom"
prompt = "OUR RUBRIC"
default_target = "capable"
response_schema = '{"type": "object", "required": ["pick", "why"], \
"properties": {"pick": {"type": "object"}, "why": {"type": "string"}}}'
policy = { type = "target_selector", selector = "/pick/group" }
models = { judge = ["judge"], any = ["strong", "weak", "third"], capable = ["strong"], \
efficient = ["weak"], sql = ["third", "weak"] }
"""
PAIR = 'capable_target = "strong"\nefficient_target = "weak"\n'
AUTO = 'type = "auto"\n' + PAIR
COMPOSITE = """type = "composite"
classifier = { target = "judge", base_threshold = 0.5, classify_trigger = "user_turn" }
stage = { capable_target = "strong", efficient_target = "weak", confidence_threshold = 0.5 }
"""


def stage(picker: str = "efficient_first", threshold: float = 0.5) -> str:
    return f'type = "stage_router"\n{PAIR}picker = "{picker}"\nconfidence_threshold = {threshold}\n'
