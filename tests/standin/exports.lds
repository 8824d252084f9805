IBVERBS_1.0 { global: ibv_create_comp_channel; ibv_destroy_comp_channel; open; write; local: *; };
IBVERBS_1.1 {
  global:
    ibv_ack_async_event; ibv_ack_cq_events; ibv_alloc_pd; ibv_close_device; ibv_create_cq;
    ibv_create_qp; ibv_dealloc_pd; ibv_dereg_mr; ibv_destroy_cq; ibv_destroy_qp;
    ibv_free_device_list; ibv_get_async_event; ibv_get_cq_event; ibv_get_device_list;
    ibv_modify_qp; ibv_open_device; ibv_query_device; ibv_query_port; ibv_query_qp;
};
IBVERBS_1.5 { global: ibv_get_pkey_index; };
IBVERBS_1.8 { global: ibv_reg_mr_iova2; };
IBVERBS_1.9 { global: ibv_get_device_index; };
IBVERBS_1.11 { global: _ibv_query_gid_ex; };
IBVERBS_1.13 { global: ibv_is_fork_initialized; };
