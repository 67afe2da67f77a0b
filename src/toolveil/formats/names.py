"""The keys and types that mean something in the providers' messages."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Members of a request that set the model and its tools up.
SETTINGS = _words("""
    model tools functions tool_choice function_call response_format text output_config output_format mcp_servers
    thinking reasoning include stream_options cache_control prompt_cache_options modalities audio betas container
    max_tokens max_completion_tokens max_output_tokens n seed temperature top_p top_k logit_bias fallbacks
    fallback_credit_token resumption thread diagnostics conversation
""")
# These are left alone only while they look like an id, a keyword or ciphertext.
IDS = _words("""
    role type id call_id tool_call_id tool_use_id item_id file_id container_id tool_id caller_id approval_request_id
    previous_response_id prompt_cache_key status phase execution namespace toolset_name tool_name
    server_label server_name media_type detail format fingerprint signature thought_signature encrypted_content
    encrypted_index encrypted_stdout workspace_id user_profile_id reasoning_effort service_tier
""")
ID = re.compile(r"[\w.:/+=|-]*+", re.ASCII)
MARKERS = _words("cache_control prompt_cache_breakpoint")
# What the user is shown of a reply; its thinking is not.
SHOWN = _words("content text refusal")
TEXTS = SHOWN | _words("output system instructions input thinking reasoning reasoning_content")
WRAPPERS = _words("tool_calls function custom function_call")
STRUCTURES = WRAPPERS | _words("""
    content output system summary source citations annotations caller prediction prompt thinking_blocks
    reasoning_details extra_content google provider_specific_fields image_url input_audio file
""")
PART_LISTS = _words("content output system")

CALLS = _words("tool_use function_call custom_tool_call")
# Tools that are built into the Responses API and run by the agent, and where such tools have their arguments.
BUILT_IN = _words("shell_call local_shell_call apply_patch_call computer_call tool_search_call")
BUILT_IN_ARGUMENTS = _words("action actions operation arguments input")
DEFINITIONS = _words("""
    additional_tools configuration_update tool_search_output mcp_list_tools mcp_tool_listing tool_addition tool_removal
""")
SIGNED = _words("thinking reasoning.text compaction")
ENCRYPTED = _words("redacted_thinking reasoning.encrypted")
TEXT_PARTS = _words("message text output_text refusal")
# The model writes these items, which have no role.
REPLY_ITEM = re.compile(r".*_call|reasoning|compaction|program|mcp_approval_request")
READABLE = re.compile(
    r"message|(?:input_|output_|summary_|reasoning_)?text|refusal|thinking|reasoning|compaction(?:_trigger)?|fallback"
    r"|(?:server_|mcp_)?tool_use|\w+_result|\w+_reference|browser_state|program(?:_output)?|mcp_approval_\w+"
    r"|\w*code_execution_output|current_time_reminder|reasoning_deadline|(?!image_generation|video_read)\w+_call(?:_output)?"
)
MEDIA_REFERENCES = _words("input_video_reference")
FILE_KEYS = _words("data file_data result")
FILE_URL = re.compile("data:(?!text/)")
